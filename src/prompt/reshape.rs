//! Gives a history a shape that its template shows in full.
//!
//! Clients send one history to every model, and strict templates refuse or drop parts of it. Each step here runs only
//! if the history has such a part and the template fails on a sample of it. No text is lost.

use chrono::NaiveDateTime;
use serde_json::json;

use super::instructions::paragraphs;
use super::probe::Sample::{self, *};
use super::probe::{chat_with_tool, places};
use super::template::{Renderer, Template};
use crate::request::{Chat, Message, Role};

/// Mistral's templates take no other id than so many letters and digits.
const CALL_ID_LENGTH: usize = 9;

pub fn reshape(chat: &mut Chat, template: &Template) {
    let plain = Chat { template_kwargs: chat.template_kwargs.clone(), ..Chat::default() };
    let with_tool = Chat { template_kwargs: chat.template_kwargs.clone(), ..chat_with_tool() };
    let bind = |chat| template.bind(chat, NaiveDateTime::default(), None);
    let messages = &mut chat.messages;
    if messages.iter().any(|message| !message.tool_calls.is_empty()) {
        reshape_calls(messages, &Check { renderer: bind(&with_tool), ordinary: &[User, Call] });
    }
    let check = Check { renderer: bind(&plain), ordinary: &[User, Assistant, User] };
    reshape_system(messages, &check);
    reshape_turns(messages, &check);
}

struct Check<'a> {
    renderer: Renderer<'a>,
    /// A template that fails on this too cannot be helped, and is left to say so itself.
    ordinary: &'a [Sample],
}

impl Check<'_> {
    fn fails_on(&self, sample: &[Sample]) -> bool {
        places(&self.renderer, sample).is_none() && places(&self.renderer, self.ordinary).is_some()
    }
}

fn reshape_calls(messages: &mut Vec<Message>, check: &Check) {
    let calls =
        |messages: &[Message]| messages.iter().flat_map(|message| &message.tool_calls).cloned().collect::<Vec<_>>();
    let calls = calls(messages);
    if calls.iter().any(|call| !call.arguments.is_object()) && check.fails_on(&[User, CutOffCall]) {
        let calls = messages.iter_mut().flat_map(|message| &mut message.tool_calls);
        calls
            .filter(|call| !call.arguments.is_object())
            .for_each(|call| call.arguments = json!({ "text": call.written }));
    }
    let results = messages.iter().filter(|message| message.role == Role::Tool);
    let mut ids = calls.iter().map(|call| &call.id).chain(results.map(|result| &result.tool_call_id));
    if ids.any(|id| id.as_ref().is_none_or(|id| id.len() != CALL_ID_LENGTH)) && check.fails_on(&[User, CallWithShortId])
    {
        number_calls(messages);
    }
    if messages.iter().any(|message| message.tool_calls.len() > 1) && check.fails_on(&[User, TwoCalls]) {
        *messages = one_call_a_message(std::mem::take(messages));
    }

    let interrupts =
        |pair: &[Message]| pair[0].role == Role::Tool && pair[1].role != Role::Tool && pair[1].role != Role::Assistant;
    if messages.windows(2).any(interrupts) && check.fails_on(&[User, Call, User]) {
        let mut answered = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            answered.push(message.clone());
            // Not empty, which the same templates refuse.
            answered.extend(
                messages.get(index..index + 2).is_some_and(interrupts).then(|| Message::new(Role::Assistant, " ")),
            );
        }
        *messages = answered;
    }

    // Gemma 4 writes the text of a message after its results, and so ends the turn that the model is to go on with.
    let last_calls = messages.iter_mut().rfind(|message| message.role != Role::Tool);
    if let Some(message) =
        last_calls.filter(|message| !message.tool_calls.is_empty() && !message.content.trim().is_empty())
        && places(&check.renderer, &[User, CallAfterText]).is_some_and(|places| places[1] > places[3])
    {
        let text = std::mem::take(&mut message.content);
        message.reasoning = Some(paragraphs(message.reasoning.as_deref().unwrap_or_default(), &text));
    }
}

/// Gives the calls ids by their places, which stay the same as the chat goes on.
fn number_calls(messages: &mut [Message]) {
    let mut count = 0;
    let mut unanswered = Vec::new();
    for message in messages {
        if message.role == Role::Assistant {
            unanswered.clear();
        }
        for call in &mut message.tool_calls {
            count += 1;
            let id = format!("c{count:08}");
            unanswered.push((call.id.replace(id.clone()), id));
        }
        if message.role == Role::Tool && !unanswered.is_empty() {
            let answered = unanswered.iter().position(|(old, _)| *old == message.tool_call_id).unwrap_or(0);
            message.tool_call_id = Some(unanswered.remove(answered).1);
        }
    }
}

/// Follows each call with its own result. Text goes in a message of its own, since such templates drop it beside a call.
fn one_call_a_message(messages: Vec<Message>) -> Vec<Message> {
    let mut reshaped = Vec::new();
    let mut messages = messages.into_iter().peekable();
    while let Some(mut message) = messages.next() {
        if message.tool_calls.len() < 2 {
            reshaped.push(message);
            continue;
        }
        let mut results: Vec<_> = std::iter::from_fn(|| messages.next_if(|next| next.role == Role::Tool)).collect();
        let calls = std::mem::take(&mut message.tool_calls);
        let mut reasoning = message.reasoning.take();
        reshaped.extend((!message.content.is_empty()).then_some(message));
        for call in calls {
            let answers = |result: &Message| result.tool_call_id == call.id || result.tool_call_id.is_none();
            let result = results.iter().position(answers).map(|index| results.remove(index));
            reshaped.push(Message {
                tool_calls: vec![call],
                reasoning: reasoning.take(),
                ..Message::new(Role::Assistant, "")
            });
            reshaped.extend(result);
        }
        reshaped.extend(results);
    }
    reshaped
}

/// Joins the system messages at the start, and gives the user those that the template has no place for.
fn reshape_system(messages: &mut Vec<Message>, check: &Check) {
    let is_system = |message: &Message| message.role == Role::System;
    if messages.iter().skip(1).any(is_system) && check.fails_on(&[System, User, Assistant, System, User]) {
        let leading = messages.iter().take_while(|message| is_system(message)).count();
        messages
            .iter_mut()
            .skip(leading)
            .filter(|message| is_system(message))
            .for_each(|message| message.role = Role::User);
        join_neighbours(messages, Role::System);
    }
    if messages.first().is_some_and(is_system) && check.fails_on(&[System, User]) {
        messages[0].role = Role::User;
    }
}

/// Makes the user speak first, and then in turn with the assistant.
fn reshape_turns(messages: &mut Vec<Message>, check: &Check) {
    let is_empty = |message: &Message| {
        message.role == Role::Assistant && message.content.is_empty() && message.tool_calls.is_empty()
    };
    if messages.iter().any(is_empty) && check.fails_on(&[User, EmptyAssistant, User]) {
        messages.iter_mut().filter(|message| is_empty(message)).for_each(|message| message.content = " ".into());
    }
    let start = messages.iter().take_while(|message| message.role == Role::System).count();
    let has_user = messages.iter().any(|message| message.role == Role::User);
    let opens_badly =
        messages.get(start).is_some_and(|first| first.role != Role::User) && check.fails_on(&[Assistant, User]);
    let lone: &[Sample] = if start == 0 { &[Assistant] } else { &[System] };
    if opens_badly || (!has_user && check.fails_on(lone)) {
        messages.insert(start, Message::new(Role::User, ""));
    }
    if messages.windows(2).any(|pair| pair.iter().all(|message| message.role == Role::User))
        && check.fails_on(&[User, User])
    {
        join_neighbours(messages, Role::User);
    }
}

fn join_neighbours(messages: &mut Vec<Message>, role: Role) {
    for message in std::mem::take(messages) {
        match messages.last_mut().filter(|last| last.role == role && message.role == role) {
            Some(last) => last.content = paragraphs(&last.content, &message.content),
            None => messages.push(message),
        }
    }
}
