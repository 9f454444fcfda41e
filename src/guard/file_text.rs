//! The size limit and the decoding of the files that the guard reads.

use anyhow::Result;

use crate::git::{BlobContent, BlobLocation, Git};

/// A larger file is reported as not read.
pub(crate) const MAX_FILE_BYTES: usize = 4_000_000;

/// Reads and decodes `blob`. Returns `None` if it is larger than `MAX_FILE_BYTES`.
pub(crate) fn read_text(git: &Git, blob: &BlobLocation) -> Result<Option<String>> {
    Ok(match git.read_contents(&[blob], MAX_FILE_BYTES)?.pop() {
        Some(BlobContent::Bytes(bytes)) => Some(decode_text(bytes)),
        Some(BlobContent::TooLarge) | None => None,
    })
}

/// Decodes any ASCII-compatible encoding, or UTF-16LE with a byte order mark.
pub(crate) fn decode_text(bytes: Vec<u8>) -> String {
    if let Some(units) = bytes.strip_prefix(b"\xff\xfe") {
        let units: Vec<_> =
            units.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair)).collect();
        return String::from_utf16_lossy(&units);
    }
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
