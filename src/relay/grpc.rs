//! Just enough gRPC and Protocol Buffers to read a few fields and pass on the rest unchanged.

use bytes::{BufMut, Bytes};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Empty, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::SendRequest;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Request, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::problem::{Problem, Result};

/// The largest message, which is at least what an engine accepts.
const MAX_MESSAGE_BYTES: usize = 256 << 20;
const STATUS: &str = "grpc-status";
const OK: HeaderValue = HeaderValue::from_static("0");
const UNAVAILABLE: HeaderValue = HeaderValue::from_static("14");

pub type Body = BoxBody<Bytes, hyper::Error>;

/// The complete body of a unary call or of its answer.
pub struct Buffered {
    pub bytes: Bytes,
    trailers: Option<HeaderMap>,
}

impl Buffered {
    pub async fn read(
        body: impl hyper::body::Body<Data = Bytes, Error = hyper::Error>,
    ) -> Result<Self> {
        let body = Limited::new(body, MAX_MESSAGE_BYTES).collect().await;
        let body = body.map_err(|error| Problem::new(error.to_string()))?;
        Ok(Self { trailers: body.trailers().cloned(), bytes: body.to_bytes() })
    }

    /// The one message in the body, unless it is compressed.
    pub fn message(&self) -> Option<&[u8]> {
        let ([0, length @ ..], message) = self.bytes.split_first_chunk::<5>()? else { return None };
        (u32::from_be_bytes(*length) as usize == message.len()).then_some(message)
    }

    /// The message of an answer, if the call succeeded.
    pub fn answer(&self) -> Option<&[u8]> {
        let succeeded = self.trailers.as_ref()?.get(STATUS)? == OK;
        self.message().filter(|_| succeeded)
    }

    pub fn into_body(self) -> Body {
        let data = Some(self.bytes).filter(|bytes| !bytes.is_empty()).map(Frame::data);
        let frames: Vec<_> = data.into_iter().chain(self.trailers.map(Frame::trailers)).collect();
        if frames.is_empty() {
            // A gRPC error has only headers, which must then end the stream.
            empty()
        } else {
            StreamBody::new(futures_util::stream::iter(frames.into_iter().map(Ok))).boxed()
        }
    }
}

pub async fn read(call: Request<Incoming>) -> Result<Request<Buffered>> {
    let (head, body) = call.into_parts();
    Ok(Request::from_parts(head, Buffered::read(body).await?))
}

pub async fn ask(
    mut provider: SendRequest<Body>,
    call: Request<Buffered>,
) -> Result<Response<Buffered>> {
    let (head, body) = provider.send_request(call.map(Buffered::into_body)).await?.into_parts();
    Ok(Response::from_parts(head, Buffered::read(body).await?))
}

pub fn success(message: &[u8]) -> Response<Body> {
    let mut bytes = vec![0];
    bytes.put_u32(message.len() as u32);
    bytes.put(message);
    let mut trailers = HeaderMap::new();
    trailers.insert(STATUS, OK);
    response(Buffered { bytes: bytes.into(), trailers: Some(trailers) }.into_body())
}

/// The `UNAVAILABLE` status, which the engine also gets when a provider dies.
pub fn unavailable(problem: &Problem) -> Response<Body> {
    let mut response = response(empty());
    response.headers_mut().insert(STATUS, UNAVAILABLE);
    let message = utf8_percent_encode(problem.message(), NON_ALPHANUMERIC).to_string();
    if let Ok(message) = message.try_into() {
        response.headers_mut().insert("grpc-message", message);
    }
    response
}

fn empty() -> Body {
    Empty::new().map_err(|never| match never {}).boxed()
}

fn response(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

pub struct Field<'a> {
    pub number: usize,
    pub value: &'a [u8],
    /// The whole encoded field, with its tag.
    pub encoded: &'a [u8],
}

/// Splits a message into its fields. `None` if it is malformed.
pub fn fields(mut message: &[u8]) -> Option<Vec<Field<'_>>> {
    let number = |bytes: &mut &[u8]| prost::decode_length_delimiter(bytes).ok();
    let mut fields = Vec::new();
    while !message.is_empty() {
        let mut rest = message;
        let tag = number(&mut rest)?;
        let length = match tag & 7 {
            0 => rest.iter().position(|byte| byte & 0x80 == 0)? + 1,
            1 => 8,
            2 => number(&mut rest)?,
            5 => 4,
            _ => return None,
        };
        let (value, rest) = rest.split_at_checked(length)?;
        let encoded = &message[..message.len() - rest.len()];
        fields.push(Field { number: tag >> 3, value, encoded });
        message = rest;
    }
    Some(fields)
}

/// The value of a field that is not repeated.
pub fn field(message: &[u8], number: usize) -> Option<&[u8]> {
    Some(fields(message)?.into_iter().rfind(|field| field.number == number)?.value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..<_>::default() })]

        #[test]
        fn any_bytes_are_refused_or_split_without_loss(bytes in prop::collection::vec(0..24u8, 0..12)) {
            if let Some(fields) = fields(&bytes) {
                prop_assert_eq!(&fields.iter().flat_map(|field| field.encoded).copied().collect::<Vec<_>>(), &bytes);
            }
        }
    }

    #[test]
    fn reads_each_kind_of_field() {
        let message = b"\x08\x96\x01\x12\x02hi\x1dfour\x21eight!!!";
        let values = [1, 2, 3, 4, 5].map(|number| field(message, number));
        let expected = [&b"\x96\x01"[..], b"hi", b"four", b"eight!!!"].map(Some);
        assert_eq!((&values[..4], values[4]), (&expected[..], None));
        assert!(fields(&message[..6]).is_none());
    }
}
