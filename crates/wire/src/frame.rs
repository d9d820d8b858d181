//! A frame is a 2-byte protocol version, a 4-byte length (both big-endian) and a MessagePack body.
//!
//! Bodies name their fields, so a reader skips those that it does not know. The version changes
//! only when that is not enough.

use std::io::{self, Read, Write};

use drover_model::limits::MAX_MESSAGE_BYTES;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub const PROTOCOL_VERSION: u16 = 1;
const HEADER_BYTES: usize = 6;
const MAX_NESTING: usize = 64;
/// A length field is only a claim, so memory beyond this is taken as the bytes arrive.
const EAGER_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the peer speaks protocol version {0}, and this Drover speaks {PROTOCOL_VERSION}")]
    Version(u16),
    #[error("a message of {0} bytes is over the limit of {MAX_MESSAGE_BYTES}")]
    TooLarge(usize),
    #[error("a message is malformed: {0}")]
    Malformed(String),
}

impl From<FrameError> for io::Error {
    fn from(error: FrameError) -> Self {
        match error {
            FrameError::Io(error) => error,
            other => Self::new(io::ErrorKind::InvalidData, other),
        }
    }
}

/// A value as MessagePack, with no header.
pub fn to_bytes<T: Serialize>(value: &T) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("messages hold nothing that MessagePack cannot")
}

pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, FrameError> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(MAX_NESTING);
    T::deserialize(&mut reader).map_err(|error| FrameError::Malformed(error.to_string()))
}

/// Appends one frame to `buffer`, or leaves it as it was.
pub fn encode<T: Serialize>(buffer: &mut Vec<u8>, message: &T) -> Result<(), FrameError> {
    let start = buffer.len();
    buffer.extend(PROTOCOL_VERSION.to_be_bytes());
    buffer.extend([0; 4]);
    rmp_serde::encode::write_named(buffer, message).expect("messages hold nothing that MessagePack cannot");
    let length = buffer.len() - start - HEADER_BYTES;
    if length > MAX_MESSAGE_BYTES {
        buffer.truncate(start);
        return Err(FrameError::TooLarge(length));
    }
    buffer[start + 2..start + HEADER_BYTES].copy_from_slice(&(length as u32).to_be_bytes());
    Ok(())
}

fn body_length([v0, v1, length @ ..]: [u8; HEADER_BYTES]) -> Result<usize, FrameError> {
    match (u16::from_be_bytes([v0, v1]), u32::from_be_bytes(length) as usize) {
        (PROTOCOL_VERSION, length) if length <= MAX_MESSAGE_BYTES => Ok(length),
        (PROTOCOL_VERSION, length) => Err(FrameError::TooLarge(length)),
        (version, _) => Err(FrameError::Version(version)),
    }
}

fn decode_body<T: DeserializeOwned>(body: &[u8], length: usize) -> Result<T, FrameError> {
    if body.len() < length {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    from_bytes(body)
}

/// Takes the first frame out of `buffer`, if all of it has arrived.
pub fn take<T: DeserializeOwned>(buffer: &mut Vec<u8>) -> Result<Option<T>, FrameError> {
    let Some((header, rest)) = buffer.split_first_chunk() else { return Ok(None) };
    let length = body_length(*header)?;
    let Some(body) = rest.get(..length) else { return Ok(None) };
    let message = from_bytes(body)?;
    buffer.drain(..HEADER_BYTES + length);
    Ok(Some(message))
}

pub fn write<T: Serialize>(stream: &mut impl Write, message: &T) -> Result<(), FrameError> {
    let mut buffer = Vec::new();
    encode(&mut buffer, message)?;
    Ok(stream.write_all(&buffer)?)
}

/// The end of the stream is an `UnexpectedEof` error.
pub fn read<T: DeserializeOwned>(stream: &mut impl Read) -> Result<T, FrameError> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header)?;
    let length = body_length(header)?;
    let mut body = Vec::with_capacity(length.min(EAGER_BYTES));
    stream.take(length as u64).read_to_end(&mut body)?;
    decode_body(&body, length)
}

pub async fn send<T: Serialize>(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &T,
) -> Result<(), FrameError> {
    let mut buffer = Vec::new();
    encode(&mut buffer, message)?;
    stream.write_all(&buffer).await?;
    Ok(stream.flush().await?)
}

/// Reads frames from an async stream.
pub struct Receiver<R> {
    stream: R,
    buffer: Vec<u8>,
    /// The room that is kept between frames.
    spare: usize,
}

impl<R: AsyncRead + Unpin> Receiver<R> {
    pub fn new(stream: R) -> Self {
        Self { stream, buffer: Vec::new(), spare: EAGER_BYTES }
    }

    /// For one of thousands of streams that say little.
    pub fn lean(stream: R) -> Self {
        Self { spare: 512, ..Self::new(stream) }
    }

    /// The next message, or `None` if the stream ended between frames. Safe to cancel.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, FrameError> {
        loop {
            if let Some(message) = take(&mut self.buffer)? {
                self.buffer.shrink_to(self.spare);
                return Ok(Some(message));
            }
            if !self.fill().await? {
                return Ok(None);
            }
        }
    }

    /// The size that the next message claims, without waiting for its body. Safe to cancel.
    pub async fn next_length(&mut self) -> Result<Option<usize>, FrameError> {
        loop {
            if let Some(header) = self.buffer.first_chunk() {
                return body_length(*header).map(Some);
            }
            if !self.fill().await? {
                return Ok(None);
            }
        }
    }

    /// All that has not been taken as a message.
    pub fn into_stream(self) -> impl AsyncRead + Unpin {
        AsyncReadExt::chain(io::Cursor::new(self.buffer), self.stream)
    }

    /// False if the stream ended between frames.
    async fn fill(&mut self) -> io::Result<bool> {
        self.buffer.reserve(if self.buffer.is_empty() { self.spare.min(8 << 10) } else { 8 << 10 });
        match self.stream.read_buf(&mut self.buffer).await? {
            0 if !self.buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(count > 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Request;

    fn frame(version: u16, length: u32, body: &[u8]) -> Vec<u8> {
        [&version.to_be_bytes()[..], &length.to_be_bytes(), body].concat()
    }

    #[test]
    fn frames_come_out_whole_however_the_bytes_arrive() {
        let mut bytes = Vec::new();
        encode(&mut bytes, &"first").unwrap();
        encode(&mut bytes, &"second").unwrap();
        let (mut buffer, mut messages) = (Vec::new(), Vec::<String>::new());
        for byte in bytes {
            buffer.push(byte);
            messages.extend(take(&mut buffer).unwrap());
        }
        assert_eq!(messages, ["first", "second"]);
    }

    #[test]
    fn another_version_an_absurd_length_and_a_short_body_are_each_named() {
        let read = |bytes: Vec<u8>| read::<Request>(&mut &bytes[..]).unwrap_err();
        assert!(matches!(read(frame(2, 0, b"")), FrameError::Version(2)));
        assert!(matches!(read(frame(1, u32::MAX, b"")), FrameError::TooLarge(_)));
        assert!(matches!(read(frame(1, 9, b"abc")), FrameError::Io(_)));
    }

    #[test]
    fn deep_nesting_is_refused() {
        let nested = vec![0x91; 100_000];
        assert!(matches!(from_bytes::<serde::de::IgnoredAny>(&nested), Err(FrameError::Malformed(_))));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_request_is_refused_or_is_a_request(position: prop::sample::Index, byte: u8) {
            let mut body = to_bytes(&Request::Queue(Default::default()));
            let position = position.index(body.len());
            body[position] = byte;
            if let Ok(request) = from_bytes::<Request>(&body) {
                prop_assert_eq!(from_bytes::<Request>(&to_bytes(&request)).unwrap(), request);
            }
        }
    }
}
