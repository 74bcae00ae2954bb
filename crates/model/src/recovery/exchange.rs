//! Sends one request to the provider, and reads its generation while handing it to the host.

use std::time::Duration;

use bowline_wire::index::Spliced;
use bowline_wire::relay::{MAX_HELD_BYTES, NativeReply, RelayOptions};
use bowline_wire::{DecodeError, Dialect, Fault, MAX_FRAME_BYTES, ReplyDecoder, Usage};
use bytes::Bytes;
use reqwest::header::{CONTENT_ENCODING, HeaderMap};
use reqwest::{Body, Method, Url};
use tracing::debug;

use super::host::with_heartbeats;
use super::upload::{BYTES_BETWEEN_YIELDS, Upload};
use super::{Failure, Generation, Host, Recovery, estimate};
use crate::{Response, Transport, TransportError};

/// Where a request goes, and how it is sent.
pub struct Upstream {
    pub transport: Transport,
    pub dialect: Dialect,
    pub url: Url,
    pub headers: HeaderMap,
    /// The canonical request in the encoding that `headers` name, so it may be compressed.
    pub original: Bytes,
    /// How long the provider may send nothing.
    pub idle_timeout: Duration,
}

/// The state of one send's response.
struct Reading {
    decoder: ReplyDecoder,
    expected_input: Usage,
    /// The place of the send's usage in the report.
    position: usize,
}

impl<H: Host> Recovery<'_, H> {
    /// Sends `body`, or else the canonical request exactly as it came, and reads the generation to its end.
    pub(super) async fn exchange(
        &mut self,
        body: Option<&Spliced>,
        mut terms: RelayOptions,
    ) -> Result<Generation, Failure> {
        terms.earlier_output = self.report.usage().output;
        let bytes = body.map_or(self.body.len(), Spliced::len);
        self.host.before_send(bytes).await;
        let mut reading = Reading {
            decoder: ReplyDecoder::new(self.upstream.dialect),
            expected_input: self.report.expected_input.unwrap_or_else(|| estimate::input_of(bytes)),
            position: self.report.usages.len(),
        };
        self.update_estimate(&reading);
        let outcome = self.send_and_read(body, terms, &mut reading).await;

        // A generation that failed half way is still billed, and so is one that was still silent at the time-out.
        let was_generating = reading.decoder.received_bytes() > 0
            || matches!(outcome, Err(Failure::Transport(TransportError::Idle(_))));
        if H::ESTIMATES_USAGE && outcome.is_err() && was_generating {
            self.update_estimate(&reading);
        } else {
            self.report.usages.truncate(reading.position);
            self.report.usages.extend(reading.decoder.usage());
        }
        self.host.after_send(self.report.usages.get(reading.position).copied(), outcome.is_ok());
        outcome
    }

    /// Keeps an estimate for the send in the report, where it stays if this future is dropped.
    fn update_estimate(&mut self, reading: &Reading) {
        if H::ESTIMATES_USAGE {
            self.report.usages.truncate(reading.position);
            self.report.usages.push(estimate::usage_so_far(reading.expected_input, &reading.decoder));
        }
    }

    async fn send_and_read(
        &mut self,
        body: Option<&Spliced>,
        terms: RelayOptions,
        reading: &mut Reading,
    ) -> Result<Generation, Failure> {
        let Upstream { transport, dialect, url, headers, original, idle_timeout } = self.upstream;
        let mut headers = headers.clone();
        let body = match body {
            Some(body) => {
                headers.remove(CONTENT_ENCODING);
                Body::wrap(Upload::new(body))
            }
            None if original.len() > BYTES_BETWEEN_YIELDS => {
                Body::wrap(Upload::new(&original.clone().into()))
            }
            None => original.clone().into(),
        };
        let sending = transport.send(Method::POST, url.clone(), headers, body, *idle_timeout);
        let mut response = with_heartbeats(self.host, sending).await?;
        if !response.status().is_success() {
            let (body, fault) = with_heartbeats(self.host, response.read_fault()).await;
            return Err(status_failure(&response, body, fault));
        }
        let is_compressed =
            response.headers().get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity");
        let is_stream = !is_compressed && with_heartbeats(self.host, response.is_event_stream()).await?;
        self.host.begin(terms, &response, is_stream);

        let document = if is_stream {
            self.read_stream(&mut response, reading).await?;
            None
        } else {
            Some(self.read_document(&mut response, &mut reading.decoder, terms).await?)
        };
        let decoder = &mut reading.decoder;
        if is_stream {
            response.release();
        }
        if H::FAILS_OPEN {
            decoder.accept_any_ending();
        }
        let native = terms.hidden_tool.is_some().then(|| decoder.native());
        let reply = match decoder.finish() {
            Err(error) if is_stream || !H::FAILS_OPEN => return Err(Failure::Decode(error)),
            reply => reply,
        };
        let output = match (&reply, native) {
            (Ok(reply), Some(native)) => Some(NativeReply::new(*dialect, reply, native)),
            _ => None,
        };
        Ok(Generation { reply, output, document, withhold_thinking: terms.withhold_thinking })
    }

    async fn read_stream(&mut self, response: &mut Response, reading: &mut Reading) -> Result<(), Failure> {
        while !reading.decoder.has_ended()
            && let Some(mut frame) = with_heartbeats(self.host, response.frame()).await?
        {
            match reading.decoder.frame(&frame, &mut |delta| self.host.on_delta(delta)) {
                Ok(()) => {}
                Err(DecodeError::Malformed(_)) if H::FAILS_OPEN => debug!("relaying a malformed event"),
                Err(DecodeError::Provider(fault)) => {
                    return Err(Failure::Event { frame: Box::new(frame), fault });
                }
                Err(error) => return Err(Failure::Decode(error)),
            }
            self.update_estimate(reading);
            // The stream broke off in this frame. Close it, so that an error event can follow.
            if !frame.terminated && !reading.decoder.has_ended() {
                frame.raw.extend_from_slice(b"\n\n");
            }
            self.host.on_frame(frame).await.map_err(|_| TransportError::TooLarge(MAX_HELD_BYTES))?;
        }
        Ok(())
    }

    async fn read_document(
        &mut self,
        response: &mut Response,
        decoder: &mut ReplyDecoder,
        terms: RelayOptions,
    ) -> Result<Vec<u8>, Failure> {
        let body = with_heartbeats(self.host, response.body(MAX_FRAME_BYTES)).await?;
        match decoder.whole(&body, &mut |delta| self.host.on_delta(delta)) {
            Ok(()) => Ok(body),
            Err(DecodeError::Provider(fault)) => Err(status_failure(response, body, fault)),
            Err(DecodeError::Malformed(_)) if H::FAILS_OPEN => Ok(body),
            // An incomplete reply, such as a background response that is only queued, can be passed on if the
            // request had no recall tool, since it then holds nothing that must be hidden.
            Err(_) if H::FAILS_OPEN && terms.hidden_tool.is_none() => Ok(body),
            Err(error) => Err(Failure::Decode(error)),
        }
    }
}

fn status_failure(response: &Response, body: Vec<u8>, fault: Fault) -> Failure {
    let headers = Box::new(response.headers().clone());
    Failure::Status { status: response.status().as_u16(), headers, body, fault }
}
