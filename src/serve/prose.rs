//! A chat with no schema: its request, its stream and its stop sequences.

use super::completion::Completion;
use super::worker::{Event, Events};
use super::{ApiError, Chat};
use crate::generate::{Asker, Finish, Halt, Message, Reply, Request, Role, Watch};
use crate::{Failure, Kind, Reason, Rejection};

pub fn request(chat: Chat, events: &Events) -> Request {
    let Chat { system, turns, last, options, stops, streams, .. } = chat;
    Request {
        conversation: 0,
        opening: (!system.is_empty()).then(|| Message::new(Role::System, system)).into_iter().collect(),
        asker: Asker::Chat,
        turns: turns.into_iter().chain([Message::new(Role::User, last)]).collect(),
        constraint: None,
        watch: Some(watch(stops, streams.then(|| events.clone()))),
        guide: None,
        temperature: options.temperature,
        seed: options.seed,
        max_reply_tokens: options.max_reply_tokens.unwrap_or(usize::MAX),
        token_budget: None,
        time_limit: options.deadline,
    }
}

fn first_stop(text: &str, stops: &[String]) -> Option<usize> {
    stops.iter().filter_map(|stop| text.find(stop)).min()
}

/// Streams all that is sure to stay: no part of a character, and nothing that may yet become a stop.
fn watch(stops: Vec<String>, events: Option<Events>) -> Watch {
    let (mut unsure, mut bytes) = (String::new(), Vec::new());
    Box::new(move |piece| {
        bytes.extend_from_slice(piece);
        let unfinished = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        unsure += &String::from_utf8_lossy(bytes.drain(..bytes.len() - unfinished).as_slice());
        if first_stop(&unsure, &stops).is_some() {
            return Some(Halt { rejection: Rejection::new(Kind::Truncated, "it reached a stop"), said: None });
        }
        let may_stop = |&at: &usize| stops.iter().any(|stop| stop.starts_with(&unsure[at..]));
        let sure = unsure.char_indices().map(|(at, _)| at).find(may_stop).unwrap_or(unsure.len());
        let text: String = unsure.drain(..sure).collect();
        if let Some(events) = events.as_ref().filter(|_| !text.is_empty()) {
            let _ = events.send(Event::Piece(text));
        }
        None
    })
}

pub fn completion(Reply { mut text, finish, usage, .. }: Reply, stops: &[String]) -> Result<Completion, ApiError> {
    let stop = first_stop(&text, stops);
    text.truncate(stop.unwrap_or(text.len()));
    let finish_reason = match finish {
        Finish::Length | Finish::OutOfTokens if stop.is_none() => "length",
        Finish::OutOfTime => return Err(Failure::new(Reason::DeadlineExceeded, "no answer within the deadline").into()),
        Finish::TooLong(cause) => return Err(Failure::new(Reason::BadInput, cause).into()),
        Finish::Error { message, .. } => return Err(Failure::new(Reason::ModelError, message).into()),
        _ => "stop",
    };
    Ok(Completion { tool: None, text, finish_reason, usage, report: None })
}
