//! One send, and the reading of its generation.

use std::time::Duration;

use bowline_wire::index::Spliced;
use bowline_wire::relay::{MAX_HELD_BYTES, Output, Terms};
use bowline_wire::{DecodeError, Dialect, Fault, FaultKind, Frame, MAX_FRAME_BYTES, Reply, ReplyDecoder};
use bytes::Bytes;
use reqwest::header::{CONTENT_ENCODING, HeaderMap};
use reqwest::{Body, Method, Url};

use super::host::attend;
use super::upload::{TURN_BYTES, Upload};
use super::{Host, Recovery};
use crate::{Response, Transport, TransportError};

/// Where a request goes.
pub struct Upstream {
    pub transport: Transport,
    pub dialect: Dialect,
    pub url: Url,
    pub headers: HeaderMap,
    /// The canonical request as `headers` describe it, so perhaps compressed.
    pub original: Bytes,
    /// How long the provider may send nothing.
    pub idle: Duration,
}

/// A generation that came to its end.
pub struct Generation {
    /// An error only for a host that fails open.
    pub reply: Result<Reply, DecodeError>,
    /// Its own form, where the request offered recall.
    pub output: Option<Output>,
    /// The body, when it was not a stream.
    pub document: Option<Vec<u8>>,
    pub withhold_thinking: bool,
}

/// Why a send gave no generation.
#[derive(Debug)]
pub enum Failure {
    /// The provider answered with an error document.
    Status {
        status: u16,
        headers: Box<HeaderMap>,
        body: Vec<u8>,
        fault: Fault,
    },
    /// The provider ended its stream with an error event.
    Event {
        frame: Box<Frame>,
        fault: Fault,
    },
    Transport(TransportError),
    Decode(DecodeError),
}

impl Failure {
    pub(super) fn is(&self, kind: FaultKind) -> bool {
        matches!(self, Self::Status { fault, .. } | Self::Event { fault, .. } if fault.kind == kind)
    }

    fn status(response: &Response, body: Vec<u8>, fault: Fault) -> Self {
        Self::Status {
            status: response.status().as_u16(),
            headers: Box::new(response.headers().clone()),
            body,
            fault,
        }
    }
}

impl From<TransportError> for Failure {
    fn from(error: TransportError) -> Self {
        Self::Transport(error)
    }
}

impl<H: Host> Recovery<'_, H> {
    /// Sends `body`, or else the canonical request exactly as it came.
    pub(super) async fn exchange(
        &mut self,
        body: Option<&Spliced>,
        mut terms: Terms,
    ) -> Result<Generation, Failure> {
        let Upstream { transport, dialect, url, headers, original, idle } = self.upstream;
        let mut headers = headers.clone();
        let body = match body {
            Some(body) => {
                headers.remove(CONTENT_ENCODING);
                Body::wrap(Upload::new(body))
            }
            None if original.len() > TURN_BYTES => Body::wrap(Upload::new(&original.clone().into())),
            None => original.clone().into(),
        };
        let mut response =
            attend(self.host, transport.send(Method::POST, url.clone(), headers, body, *idle)).await?;
        if !response.status().is_success() {
            let (body, fault) = attend(self.host, response.fault()).await;
            return Err(Failure::status(&response, body, fault));
        }
        let compressed = response.headers().get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity");
        let streams = !compressed && attend(self.host, response.is_event_stream()).await?;
        terms.earlier_output = self.report.usage().output;
        self.host.begin(terms, &response, streams);

        let mut decoder = ReplyDecoder::new(*dialect);
        let document = match streams {
            true => self.read_stream(&mut response, &mut decoder).await.map(|()| None),
            false => self.read_document(&mut response, &mut decoder, terms).await.map(Some),
        };
        self.report.usages.extend(decoder.usage());
        let document = document?;
        if streams {
            response.release();
        }
        if H::FAILS_OPEN {
            decoder.forgive_missing_stop();
        }
        let native = terms.hidden_tool.map(|_| decoder.native());
        let reply = match decoder.finish() {
            Err(error) if streams || !H::FAILS_OPEN => return Err(Failure::Decode(error)),
            reply => reply,
        };
        let output =
            reply.as_ref().ok().zip(native).map(|(reply, native)| Output::new(*dialect, reply, native));
        Ok(Generation { reply, output, document, withhold_thinking: terms.withhold_thinking })
    }

    async fn read_stream(
        &mut self,
        response: &mut Response,
        decoder: &mut ReplyDecoder,
    ) -> Result<(), Failure> {
        while !decoder.has_ended()
            && let Some(mut frame) = attend(self.host, response.frame()).await?
        {
            match decoder.frame(&frame, &mut |delta| self.host.delta(delta)) {
                Ok(()) => {}
                Err(DecodeError::Malformed(_)) if H::FAILS_OPEN => {}
                Err(DecodeError::Provider(fault)) => {
                    return Err(Failure::Event { frame: Box::new(frame), fault });
                }
                Err(error) => return Err(Failure::Decode(error)),
            }
            // An error event may have to follow it.
            if !frame.terminated && !decoder.has_ended() {
                frame.raw.extend_from_slice(b"\n\n");
            }
            self.host.frame(frame).await.map_err(|_| TransportError::TooLarge(MAX_HELD_BYTES))?;
        }
        Ok(())
    }

    async fn read_document(
        &mut self,
        response: &mut Response,
        decoder: &mut ReplyDecoder,
        terms: Terms,
    ) -> Result<Vec<u8>, Failure> {
        let body = attend(self.host, response.body(MAX_FRAME_BYTES)).await?;
        match decoder.whole(&body, &mut |delta| self.host.delta(delta)) {
            Err(DecodeError::Provider(fault)) => Err(Failure::status(response, body, fault)),
            Err(DecodeError::Malformed(_)) if H::FAILS_OPEN => Ok(body),
            // Such as a background response that is only queued. With no recall on offer it hides nothing.
            Err(_) if H::FAILS_OPEN && terms.hidden_tool.is_none() => Ok(body),
            Err(error) => Err(Failure::Decode(error)),
            Ok(()) => Ok(body),
        }
    }
}
