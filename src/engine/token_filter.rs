//! What a choice may write next. Reasoning is free, within its budget, and the constraint starts when it closes.

use std::collections::VecDeque;
use std::rc::Rc;

use super::overruled::{CallCursor, Overruled, ValueCursor};
use super::sequence::{Decision, dead_end};
use crate::Result;
use crate::chat_format::{CallSyntax, Kind, Phase, Spans, Splitter, Thinking};
use crate::constraint::Matcher;
use crate::output::Forced;
use crate::prompt::Prompt;
use crate::reply::Standing;
use crate::request::{Input, Request, Scope, Shape, ToolChoice};
use crate::vocab::{TokenId, TokenMask, Vocab};

/// Splits a choice's text into reasoning and answer, and shows the matcher only the answer.
#[derive(Clone)]
pub struct TokenFilter {
    vocab: Rc<Vocab>,
    splitter: Splitter,
    /// The bytes that the splitter has not classified yet, and the matcher has not seen.
    held: Vec<u8>,
    /// Whether the prefix holds a part of the opening tag.
    prefix_in_tag: bool,
    matcher: Option<Matcher>,
    answer_cursor: ValueCursor,
    call_cursor: Option<CallCursor>,
    reasoning_tokens_left: Option<usize>,
    /// The tokens that are left of an ending that the limit of tokens has forced.
    closing: Option<VecDeque<TokenId>>,
    /// How calls are written, if the reply may make any.
    call_syntax: Option<CallSyntax>,
    call_in_reasoning: Option<CallInReasoning>,
}

/// A call that was begun in open reasoning. It is held back, and is the answer if the turn ends with it.
#[derive(Clone)]
struct CallInReasoning {
    /// The matcher as it would stand if the call were the answer.
    matcher: Matcher,
    length: usize,
    /// The length of the whole calls, if only white space has followed them.
    whole_length: Option<usize>,
}

impl TokenFilter {
    pub fn new(vocab: Rc<Vocab>, request: &Request, prompt: &Prompt, matcher: Option<Matcher>) -> Self {
        let (held, budget) = (prompt.undecided().to_vec(), request.thinking_budget);
        let has_constraint = request.constraint.is_some();
        let must_call = matches!(&request.input, Input::Chat(chat) if !matches!(chat.tools.choice, ToolChoice::None | ToolChoice::Auto));
        let thinking = match prompt.thinking {
            // No late closing tag can come, or it would change nothing.
            Thinking::MayClose if has_constraint || must_call || prompt.raw_lead.is_some() => Thinking::Off,
            // With no budget to think in, a constraint holds from the first token.
            Thinking::MayOpen if has_constraint && budget == Some(0) && held.is_empty() => Thinking::Off,
            thinking => thinking,
        };
        let mut splitter = Splitter::new(prompt.format.reasoning, thinking, &prompt.text.text);
        splitter.push(&held);
        let is_json = request.constraint.as_ref().is_some_and(|constraint| matches!(constraint.shape, Shape::Json(_)));
        let has_prefix = matcher.as_ref().and_then(Matcher::scope) == Some(Scope::Answer);
        let answer_cursor = ValueCursor::new(is_json.then_some(if has_prefix { &prompt.answer_prefix } else { "" }));
        Self {
            vocab,
            splitter,
            answer_cursor,
            call_cursor: prompt.call_parser(request).map(|parser| CallCursor::new(parser, &prompt.answer_prefix)),
            prefix_in_tag: !held.is_empty(),
            held,
            matcher,
            reasoning_tokens_left: budget,
            closing: None,
            call_syntax: prompt.format.calls,
            call_in_reasoning: None,
        }
    }

    /// Where the choice would stand after these bytes.
    pub fn standing_after(&self, bytes: &[u8]) -> Result<Standing> {
        let mut ahead = self.clone();
        ahead.push(bytes)?;
        let is_whole = match ahead.matcher.as_mut().filter(|matcher| matcher.scope().is_some()) {
            Some(matcher) => ahead.held.is_empty() && matcher.is_accepting()?,
            None => true,
        };
        Ok(Standing { phase: ahead.splitter.phase(), is_whole })
    }

    /// Ends the text, and says what the last of it was.
    pub fn finish(&mut self) -> Spans {
        if let Some(mut call) = self.call_in_reasoning.take() {
            let (length, mut spans) = (call.whole_length.unwrap_or(call.length), call.matcher.finish());
            // The white space after a whole call is markup, whether or not the matcher took it.
            let last = spans.pop().map_or(Kind::Answer, |(kind, _)| kind);
            spans.extend([(last, length.saturating_sub(total_length(&spans))), (Kind::Markup, call.length - length)]);
            return spans;
        }
        let mut spans = self.splitter.finish();
        let decided = self.matcher.as_mut().map(Matcher::finish).unwrap_or_default();
        // While a closing tag may come, the splitter holds the bytes that the matcher has seen too.
        if let (Phase::MayClose, Some((_, length))) = (self.splitter.phase(), spans.last_mut()) {
            *length -= total_length(&decided);
        }
        spans.extend(decided);
        spans.retain(|&(_, length)| length > 0);
        spans
    }

    /// Whether the request may do more work on its constraint before the model runs again.
    pub fn has_work_left(&self) -> bool {
        self.matcher.as_ref().is_none_or(|matcher| !matcher.budget().is_spent())
    }

    /// Whether the reasoning has used up its tokens.
    pub fn must_close_reasoning(&self) -> bool {
        self.is_reasoning() && self.reasoning_tokens_left == Some(0)
    }

    /// Whether the answer is complete, and nothing may follow.
    pub fn is_finished(&mut self) -> Result<bool> {
        if let Some(closing) = &self.closing {
            return Ok(closing.is_empty());
        }
        let answering = !self.is_reasoning() && self.held.is_empty();
        self.matcher.as_mut().filter(|_| answering).map_or(Ok(false), Matcher::is_finished)
    }

    /// Takes a token's new bytes, and returns the stretches of text that are now decided.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Spans> {
        if self.is_reasoning() {
            self.reasoning_tokens_left = self.reasoning_tokens_left.map(|left| left.saturating_sub(1));
        }
        self.closing.as_mut().and_then(VecDeque::pop_front);
        let phase = self.splitter.phase();
        let mut spans = Vec::new();
        if self.is_reasoning() {
            if !self.is_closing() && self.hold_call(bytes)? {
                return Ok(spans);
            }
            spans.extend(self.call_in_reasoning.take().map(|call| (Kind::Reasoning, call.length)));
        }
        let (decided, answer) = split(bytes, &mut self.splitter, &mut self.held);
        spans.extend(decided);
        if let Some(matcher) = self.matcher.as_mut().filter(|_| !answer.is_empty()) {
            matcher.consume_token(&answer)?;
            self.answer_cursor.push(&answer);
            self.call_cursor.iter_mut().for_each(|cursor| cursor.push(&answer));
            if phase != Phase::MayClose {
                // The matcher may hold back a member of the answer, or leave it out.
                spans.retain(|&(kind, _)| kind != Kind::Answer);
                spans.extend(matcher.take_spans());
            } else if self.splitter.phase() != Phase::MayClose {
                // What the matcher has seen was reasoning.
                matcher.finish();
            }
        }
        Ok(spans)
    }

    /// Whether these bytes may come next.
    pub fn allows(&mut self, bytes: &[u8]) -> Result<bool> {
        let Some(matcher) = &mut self.matcher else { return Ok(true) };
        let (mut splitter, mut held) = (self.splitter.clone(), self.held.clone());
        let (_, answer) = split(bytes, &mut splitter, &mut held);
        if splitter.phase() == Phase::MayOpen {
            // A model that has the tag as one token does not write it in pieces, so only an answer can start that way.
            let tags = splitter.tags();
            let is_usual =
                held.len() >= tags.open_token.len() || self.vocab.tokens_of(tags.open_token.as_bytes()).is_empty();
            let opens = self.prefix_in_tag || (is_usual && tags.open.as_bytes().starts_with(&held));
            return Ok(opens || matcher.allows(&held)?);
        }
        Ok(answer.is_empty() || matcher.allows(&answer)?)
    }

    /// The tokens that may come next, unless all may.
    pub fn mask(&mut self) -> Result<Option<Rc<TokenMask>>> {
        let reasoning = self.is_reasoning();
        let Some(matcher) = &mut self.matcher else { return Ok(None) };
        let mut mask = if reasoning {
            // A reply that ends on its own has an answer or a call.
            let mut mask = self.vocab.writing().clone();
            let has_called = self.call_in_reasoning.as_ref().is_some_and(|call| call.whole_length.is_some());
            self.vocab.eos().iter().for_each(|&eos| mask.set(eos, has_called));
            mask
        } else if self.held.is_empty() {
            matcher.compute_mask()?
        } else if matcher.allows(&self.held)? {
            let mut as_answer = matcher.clone();
            as_answer.consume_token(&self.held)?;
            as_answer.compute_mask()?
        } else {
            TokenMask::none(self.vocab.size())
        };

        let vocab = Rc::clone(&self.vocab);
        for token in self.tokens_on_an_edge() {
            mask.set(token, self.allows(vocab.bytes(token))?);
        }
        Ok(Some(Rc::new(mask)))
    }

    /// The tokens that must come next.
    pub fn forced(&mut self) -> Result<Vec<TokenId>> {
        if let Some(closing) = &self.closing {
            return Ok(closing.clone().into());
        }
        if self.must_close_reasoning() {
            return Ok(self.vocab.encode_bytes(self.splitter.awaited()));
        }
        let answering = matches!(self.splitter.phase(), Phase::MayClose | Phase::Answer);
        let matcher = self.matcher.as_mut().filter(|matcher| answering && !matcher.may_call_or_answer());
        matcher.map_or(Ok(Vec::new()), Matcher::compute_ff_tokens)
    }

    /// Whether the model has yet to choose between a call and an answer under the constraint.
    pub fn may_call_or_answer(&self) -> bool {
        !self.is_reasoning() && self.matcher.as_ref().is_some_and(Matcher::may_call_or_answer)
    }

    /// Makes the reply an answer, where it could still be a call too.
    pub fn drop_calls(&mut self) {
        self.matcher.iter_mut().for_each(Matcher::drop_calls);
    }

    /// Whether the answer or a call stands in a JSON number, which forced text would cut short.
    pub fn is_in_number(&self) -> bool {
        let in_call = self.call_cursor.as_ref().is_some_and(CallCursor::is_in_number);
        !self.is_closing() && if self.is_answering() { self.answer_cursor.is_in_number() } else { in_call }
    }

    /// The entry of `incipit.forced` for a token that is written next, if it changes a value.
    pub fn report(&self, bytes: &[u8], overruled: &Overruled) -> Option<Forced> {
        if !self.is_answering() {
            return self.call_cursor.as_ref()?.report(bytes, overruled);
        }
        let forced = self.answer_cursor.report(bytes, overruled)?;
        Some(Forced { offset: forced.offset - self.matcher.as_ref()?.omitted_length(), ..forced })
    }

    /// Whether the limit of tokens has forced the rest of the reply.
    pub fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    /// Whether a token may be written if a valid ending must fit in the `room` after it.
    pub fn admits(&self, decision: &Decision, bytes: &[u8], room: usize) -> Result<bool> {
        if let Some(closing) = &self.closing {
            return Ok(closing.front() == Some(&decision.token));
        }
        let mut ahead = self.clone();
        if decision.declines_call {
            ahead.drop_calls();
        }
        ahead.push(bytes)?;
        let fits =
            |text: Vec<u8>| text.len() <= room || fewest_tokens(&text, &self.vocab).is_some_and(|it| it.len() <= room);
        Ok(ahead.shortest_ending()?.is_some_and(fits))
    }

    /// Allows only the shortest valid ending from here on.
    pub fn start_closing(&mut self) -> Result<()> {
        if self.closing.is_none() {
            self.closing = Some(self.closing_tokens()?);
        }
        Ok(())
    }

    /// The fewest tokens that write the shortest valid ending.
    pub fn closing_tokens(&self) -> Result<VecDeque<TokenId>> {
        let ending = self.clone().shortest_ending()?;
        ending.and_then(|text| fewest_tokens(&text, &self.vocab)).ok_or_else(dead_end)
    }

    /// The shortest text that closes any reasoning and completes the answer.
    fn shortest_ending(mut self) -> Result<Option<Vec<u8>>> {
        let Some(matcher) = &mut self.matcher else { return Ok(Some(Vec::new())) };
        // Bytes that the splitter holds at the start are answer if they can be, and otherwise begin the opening tag.
        let is_answer = self.splitter.phase() == Phase::MayOpen && matcher.allows(&self.held)?;
        if is_answer {
            matcher.consume_token(&self.held)?;
        }
        let Some(completion) = matcher.shortest_completion()? else { return Ok(None) };
        let mut text = Vec::new();
        while !is_answer && (self.is_reasoning() || self.splitter.phase() == Phase::MayOpen) {
            text.extend(self.splitter.awaited());
            self.splitter.push(self.splitter.awaited());
        }
        if let (Phase::Gap(breaks), Some(b'\n')) = (self.splitter.phase(), completion.first()) {
            text.extend(b"\n".repeat(breaks));
        }
        Ok(Some([text, completion].concat()))
    }

    fn is_answering(&self) -> bool {
        !self.is_reasoning() && self.matcher.as_ref().is_some_and(Matcher::is_answering)
    }

    /// Whether a token of reasoning begins a call with its tag, or goes on with one.
    fn hold_call(&mut self, bytes: &[u8]) -> Result<bool> {
        let forms = self.call_syntax.map_or(&[][..], |syntax| syntax.forms);
        let has_tag = forms.iter().any(|form| !form.tag.is_empty() && bytes.starts_with(form.tag.as_bytes()));
        if has_tag && self.call_in_reasoning.is_none() && self.held.is_empty() {
            let begin = |matcher| CallInReasoning { matcher, length: 0, whole_length: None };
            self.call_in_reasoning = self.matcher.clone().map(begin);
        }
        let Some(call) = &mut self.call_in_reasoning else { return Ok(false) };
        let only_trails = call.whole_length.is_some() && bytes.trim_ascii().is_empty();
        if self.reasoning_tokens_left != Some(0)
            && !bytes.starts_with(self.splitter.awaited())
            && call.matcher.allows(bytes)?
        {
            call.matcher.consume_token(bytes)?;
            if !only_trails {
                call.whole_length = call.matcher.is_accepting()?.then_some(call.length + bytes.len());
            }
        } else if !only_trails {
            return Ok(false);
        }
        call.length += bytes.len();
        Ok(true)
    }

    fn is_reasoning(&self) -> bool {
        matches!(self.splitter.phase(), Phase::Opened | Phase::Open)
    }

    /// The tokens whose bytes may belong to two phases, so that neither phase's mask is right about them.
    fn tokens_on_an_edge(&self) -> Vec<TokenId> {
        let awaited = self.splitter.awaited();
        match self.splitter.phase() {
            Phase::MayOpen => {
                let parts = (1..awaited.len()).flat_map(|length| self.vocab.tokens_of(&awaited[..length]));
                parts.chain(self.vocab.starting_with(awaited)).copied().collect()
            }
            Phase::Opened | Phase::Open => self.vocab.starting_with(awaited).to_vec(),
            Phase::Gap(_) => self.vocab.starting_with(b"\n").to_vec(),
            Phase::MayClose | Phase::Answer => Vec::new(),
        }
    }
}

fn total_length(spans: &Spans) -> usize {
    spans.iter().map(|(_, length)| length).sum()
}

/// Feeds a splitter, and returns its spans and the bytes for the matcher.
fn split(bytes: &[u8], splitter: &mut Splitter, held: &mut Vec<u8>) -> (Spans, Vec<u8>) {
    // The matcher cannot wait to see whether a closing tag comes.
    if splitter.phase() == Phase::MayClose {
        return (splitter.push(bytes), bytes.into());
    }
    held.extend_from_slice(bytes);
    let spans = splitter.push(bytes);
    let mut answer = Vec::new();
    for &(kind, length) in &spans {
        answer.extend(held.drain(..length).filter(|_| kind == Kind::Answer));
    }
    (spans, answer)
}

/// The fewest tokens that write a text, unless the vocabulary cannot.
fn fewest_tokens(text: &[u8], vocab: &Vocab) -> Option<VecDeque<TokenId>> {
    // For each offset, how many tokens write the rest of the text, and the first of them.
    let mut best = vec![None; text.len() + 1];
    best[text.len()] = Some((0, 0));
    for start in (0..text.len()).rev() {
        let ends = (start + 1..=text.len()).take_while(|&end| !vocab.starting_with(&text[start..end]).is_empty());
        best[start] =
            ends.filter_map(|end| Some((best[end]?.0 + 1, *vocab.tokens_of(&text[start..end]).first()?))).min();
    }
    let (mut tokens, mut at) = (VecDeque::new(), 0);
    while at < text.len() {
        let (_, token) = best[at]?;
        tokens.push_back(token);
        at += vocab.bytes(token).len();
    }
    Some(tokens)
}
