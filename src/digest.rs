//! The hash that job states, adapters and the disk cache name things by.

use sha2::{Digest, Sha256};

/// In lower-case hexadecimal.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
