//! Reading, naming and writing many blobs with one git process, each exactly as it is.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::command::Git;
use super::error::GitError;
use super::ids::BlobId;

impl Git {
    /// In the order of `blobs`. `None` for one that the repository lacks.
    pub(crate) async fn blob_sizes(&self, blobs: &[&BlobId]) -> Result<Vec<Option<u64>>, GitError> {
        let args = ["cat-file", "--buffer", "--batch-check=%(objectsize)"];
        let output = self.feed(&args, &lines_of(blobs)).await?;
        Ok(String::from_utf8_lossy(&output).lines().map(|line| line.parse().ok()).collect())
    }

    /// In the order of `blobs`, up to the first that the repository lacks.
    pub(crate) async fn read_blobs(&self, blobs: &[&BlobId]) -> Result<Vec<Vec<u8>>, GitError> {
        let args = ["cat-file", "--buffer", "--batch=%(objectsize)"];
        let output = self.feed(&args, &lines_of(blobs)).await?;
        let mut rest = output.as_slice();
        let next = || {
            let (size, after) = rest.split_at(memchr::memchr(b'\n', rest)?);
            let size: usize = str::from_utf8(size).ok()?.parse().ok()?;
            let content = after.get(1..size.checked_add(1)?)?;
            rest = after.get(size + 2..)?;
            Some(content.to_vec())
        };
        Ok(std::iter::from_fn(next).collect())
    }

    /// The ids that these files would have as blobs, in their order.
    pub(crate) async fn name_blobs(&self, files: &[PathBuf]) -> Result<Vec<BlobId>, GitError> {
        self.hash_files(&[], files).await
    }

    /// As `name_blobs`, and adds them to the repository.
    pub(crate) async fn write_blobs(&self, files: &[PathBuf]) -> Result<Vec<BlobId>, GitError> {
        self.hash_files(&["-w"], files).await
    }

    async fn hash_files(&self, flags: &[&str], files: &[PathBuf]) -> Result<Vec<BlobId>, GitError> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        // Git takes one path a line, and unquotes it as C would.
        let mut input = Vec::new();
        for file in files {
            input.push(b'"');
            for &byte in file.as_os_str().as_bytes() {
                match byte {
                    b'\n' => input.extend(b"\\n"),
                    b'"' | b'\\' => input.extend([b'\\', byte]),
                    _ => input.push(byte),
                }
            }
            input.extend(b"\"\n");
        }
        let args = [&["hash-object", "--no-filters", "--stdin-paths"], flags].concat();
        let output = self.feed(&args, &input).await?;
        Ok(String::from_utf8_lossy(&output).lines().map(BlobId::new).collect())
    }
}

fn lines_of(blobs: &[&BlobId]) -> Vec<u8> {
    blobs.iter().flat_map(|blob| [blob.as_ref(), "\n"]).collect::<String>().into_bytes()
}
