//! The steps from a request to its prompt.

use chrono::NaiveDateTime;

use super::frame::History;
use super::probe::{self, ToolSupport};
use super::reshape::reshape;
use super::template::{Template, TemplateSource};
use super::turn::Turn;
use super::{Prompt, calls, completion, escape, fit, instructions};
use crate::chat_format::{CallParser, ReasoningTags, Thinking};
use crate::request::{Chat, Input, Message, Request, ToolChoice};
use crate::vocab::{TokenId, Vocab};
use crate::{Code, Error, Pace, Result};

/// Makes the prompts of one model.
pub struct Prompter {
    template: Option<Template>,
    tool_template: Option<Template>,
    tool_support: ToolSupport,
}

/// The text of a request's prompt, with no model. Tools are always handed to the template.
pub fn render_prompt(request: &Request, source: TemplateSource, now: NaiveDateTime) -> Result<String> {
    let Input::Chat(chat) = &request.input else {
        return Err(Error::invalid("messages", "Only a chat has a prompt to render. Give `messages`."));
    };
    let prompter = Prompter::new(source)?;
    let mut chat = Chat::clone(chat);
    prompter.settle_calls(&mut chat);
    let template = prompter.template_for(&chat)?;
    instruct(&mut chat, template, None);
    Ok(write(chat, template, &request.stop, &[], now)?.text.plain())
}

impl Prompter {
    /// Compiles the templates, and learns how they write a call.
    pub fn new(source: TemplateSource) -> Result<Self> {
        let compile = |text: &Option<String>| text.as_ref().map(|text| Template::new(text, &source)).transpose();
        let (template, tool_template) = (compile(&source.template)?, compile(&source.tool_template)?);
        let tool_support =
            tool_template.as_ref().or(template.as_ref()).map_or(ToolSupport::Fallback, probe::tool_support);
        Ok(Self { template, tool_template, tool_support })
    }

    /// The prompt of a request, which leaves room in the context for at least one token.
    pub async fn prepare(
        &self,
        request: &Request,
        vocab: &Vocab,
        context_length: usize,
        now: NaiveDateTime,
        pace: &Pace,
    ) -> Result<Prompt> {
        let chat = match &request.input {
            Input::Chat(chat) => chat,
            Input::Text(text) => return completion::text(text, request, vocab, context_length, pace).await,
            Input::Tokens(tokens) => return completion::tokens(tokens, request, vocab, context_length),
        };
        let way_out = if chat.truncate { "Shorten the last turn" } else { "Shorten it, set `truncation: \"auto\"`" };
        let settings = Chat { messages: Vec::new(), ..Chat::clone(chat) };
        let build = async |messages: Vec<Message>| {
            pace.maybe_yield().await;
            let prompt = self.write_chat(Chat { messages, ..settings.clone() }, request, vocab, now)?;
            let tokens = vocab.encode_start(&prompt.text, context_length, pace).await?;
            Ok(Prompt { tokens: fit::check(tokens, context_length, "messages", way_out)?, ..prompt })
        };
        if !chat.truncate {
            return build(chat.messages.clone()).await;
        }
        fit::truncate(&chat.messages, fit::budget(request, context_length), build).await
    }

    fn write_chat(&self, mut chat: Chat, request: &Request, vocab: &Vocab, now: NaiveDateTime) -> Result<Prompt> {
        let syntax = (chat.tools.choice != ToolChoice::None).then_some(self.tool_support.syntax());
        let parser = syntax.filter(|_| chat.prefix.is_some()).map(|syntax| CallParser::new(syntax, &chat.tools));
        self.settle_calls(&mut chat);
        let mut described_tools = None;
        if self.tool_support == ToolSupport::Fallback {
            let tools = std::mem::take(&mut chat.tools.list);
            described_tools = syntax.map(|_| instructions::describe_tools(&tools));
            chat.messages = instructions::write_results(chat.messages, request.constraint.is_none());
        }
        if !matches!(self.tool_support, ToolSupport::Full(_)) {
            calls::write_calls(&mut chat.messages, self.tool_support.syntax());
        }
        let template = self.template_for(&chat)?;
        instruct(&mut chat, template, described_tools);
        let mut prompt = write(chat, template, &request.stop, vocab.control_tokens(), now)?;
        prompt.format.calls = syntax;
        // A prefix that is inside a call is not reasoning.
        let is_calling = |parser: CallParser| !parser.find_begun(&prompt.answer_prefix).names.is_empty();
        if prompt.thinking == Thinking::MayClose && parser.is_some_and(is_calling) {
            prompt.thinking = Thinking::Off;
        }
        Ok(prompt)
    }

    /// Leaves each call in one place: in the text of the prefix, or in the `tool_calls` of an earlier message.
    fn settle_calls(&self, chat: &mut Chat) {
        let syntax = self.tool_support.syntax();
        calls::drop_repeated_calls(&mut chat.messages, syntax);
        if let Some(prefix) = &mut chat.prefix {
            calls::resume_calls(prefix, &chat.tools, syntax);
        }
    }

    fn template_for(&self, chat: &Chat) -> Result<&Template> {
        let for_tools = self.tool_template.as_ref().filter(|_| !chat.tools.list.is_empty());
        for_tools.or(self.template.as_ref()).ok_or_else(|| {
            let message = "The model has no chat template. Pass one as `chatTemplate`, or use `completions.create`.";
            Error::new(Code::TemplateError, message).at("messages")
        })
    }
}

/// Adds what the model is to be told of its tools and of the schema.
fn instruct(chat: &mut Chat, template: &Template, tools: Option<String>) {
    let paragraphs: Vec<_> =
        tools.into_iter().chain(chat.shown_schema.as_ref().map(instructions::describe_schema)).collect();
    if !paragraphs.is_empty() {
        instructions::instruct(&mut chat.messages, &paragraphs.join("\n\n"), probe::shows_system(template));
    }
}

/// Renders a chat up to the end of its prefix.
fn write(
    mut chat: Chat,
    template: &Template,
    stop: &[String],
    controls: &[(String, TokenId)],
    now: NaiveDateTime,
) -> Result<Prompt> {
    let mut controls: Vec<_> = controls.iter().map(|(name, _)| name.as_str()).collect();
    let model_tags = model_tags(template, &controls);
    let tags = reply_tags(model_tags, &chat, stop);
    // Even where they are not tokens, a user's tags may not pass for the template's.
    controls.extend([tags.open, tags.close]);
    reshape(&mut chat, template);
    let [escape, markers @ ..] = escape::unused_characters::<3>(&mut chat, &template.source)?;
    let escape = escape::escape_controls(&mut chat, &controls, escape)?.then_some(escape);

    let history = History { renderer: &template.bind(&chat, now, escape), messages: &chat.messages, tags, markers };
    let keeps_tags = stop.iter().any(|stop| stop.contains(tags.close));
    let turn = Turn { history, chat: &chat, model_thinks: model_tags.is_some(), keeps_tags };
    let mut prompt =
        turn.start().map_err(|error| Error { message: error.message.replace(escape.as_slice(), ""), ..error })?;
    prompt.text.escape = escape;
    prompt.format.reasoning = tags;
    Ok(prompt)
}

/// The reasoning tags that a model's template names, or else its tokenizer.
fn model_tags(template: &Template, controls: &[&str]) -> Option<ReasoningTags> {
    let in_template = ReasoningTags::ALL.into_iter().find(|tags| template.source.contains(tags.close));
    in_template.or_else(|| ReasoningTags::ALL.into_iter().find(|tags| controls.contains(&tags.close)))
}

/// The model's tags, unless it has none or the request uses `</think>` in their place.
fn reply_tags(model_tags: Option<ReasoningTags>, chat: &Chat, stop: &[String]) -> ReasoningTags {
    let prefix = chat.prefix.iter().flat_map(|prefix| [&prefix.reasoning, &prefix.content]);
    let uses = |tags: ReasoningTags| prefix.clone().chain(stop).any(|text| text.contains(tags.close));
    model_tags.filter(|&tags| uses(tags) || !uses(ReasoningTags::THINK)).unwrap_or_default()
}
