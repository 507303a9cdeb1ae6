//! The framing of protocol v2 requests and responses.

use std::io;

use gix_hash::Kind;
use gix_packetline::PacketLineRef;
use gix_packetline::blocking_io::encode;
use gix_packetline::decode::{self, Stream};

use crate::error::DecodeError;

/// Fails if an argument is longer than a packet.
pub(crate) fn encode_command(command: &str, hash_kind: Kind, arguments: &[String]) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    encode::text_to_write(format!("command={command}").as_bytes(), &mut body)?;
    // SHA-1 is the default, and a server that does not advertise `object-format` rejects it.
    if hash_kind != Kind::Sha1 {
        encode::text_to_write(format!("object-format={hash_kind}").as_bytes(), &mut body)?;
    }
    encode::delim_to_write(&mut body)?;
    for argument in arguments {
        encode::text_to_write(argument.as_bytes(), &mut body)?;
    }
    encode::flush_to_write(&mut body)?;
    Ok(body)
}

/// Reads the packets of a response body.
pub(crate) struct PacketReader<'a> {
    remaining: &'a [u8],
}

impl<'a> PacketReader<'a> {
    pub fn new(body: &'a [u8]) -> Result<Self, DecodeError> {
        if body.is_empty() { Err(DecodeError::Empty) } else { Ok(Self { remaining: body }) }
    }

    /// Skips delimiters, and returns `None` at a flush packet. The end of the body is an error.
    pub fn read_packet(&mut self) -> Result<Option<PacketLineRef<'a>>, DecodeError> {
        loop {
            let packet = decode::streaming(self.remaining).map_err(|_| DecodeError::from_cause("invalid pkt-line"))?;
            let Stream::Complete { line, bytes_consumed } = packet else { return Err(DecodeError::Truncated) };
            self.remaining = &self.remaining[bytes_consumed..];
            if let Some(error) = line.check_error() {
                return Err(DecodeError::from_remote_message(error.0));
            }
            match line {
                PacketLineRef::Data(_) => return Ok(Some(line)),
                PacketLineRef::Flush => return Ok(None),
                PacketLineRef::ResponseEnd => return Err(DecodeError::Truncated),
                PacketLineRef::Delimiter => {}
            }
        }
    }

    /// Like [`Self::read_packet`], but returns the payload without its line break.
    pub fn read_line(&mut self) -> Result<Option<&'a [u8]>, DecodeError> {
        Ok(self.read_packet()?.and_then(|packet| packet.as_text()).map(|text| text.0))
    }

    /// Checks that at most a response-end packet follows the flush packet that was read last.
    pub fn check_end(self) -> Result<(), DecodeError> {
        match self.remaining {
            b"" | b"0002" => Ok(()),
            _ => Err(DecodeError::from_cause("data follows the closing flush packet")),
        }
    }
}

#[cfg(test)]
pub(crate) fn format_packets(lines: &[&str]) -> Vec<u8> {
    let format_packet = |line: &&str| match *line {
        "0000" | "0001" => (*line).to_owned(),
        _ => format!("{:04x}{line}\n", line.len() + 5),
    };
    lines.iter().map(format_packet).collect::<String>().into()
}
