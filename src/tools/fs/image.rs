//! Admits only images that providers take. One that they refuse would fail every later request.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imagesize::ImageType;

use crate::conversation::{Image, ImageFormat};

/// Five megabytes once encoded.
pub(crate) const MAX_IMAGE_BYTES: usize = 3_750_000;
const MAX_SIDE: usize = 8000;

pub(crate) fn format_of(start: &[u8]) -> Option<ImageFormat> {
    match imagesize::image_type(start).ok()? {
        ImageType::Png => Some(ImageFormat::Png),
        ImageType::Jpeg => Some(ImageFormat::Jpeg),
        // The crate looks at too few bytes to tell these from text.
        ImageType::Gif if start.starts_with(b"GIF87a") || start.starts_with(b"GIF89a") => {
            Some(ImageFormat::Gif)
        }
        ImageType::Webp => Some(ImageFormat::Webp),
        _ => None,
    }
}

/// The image and a few words on it, or why it cannot be shown.
pub(crate) fn checked_image(bytes: &[u8]) -> Result<(Image, String), String> {
    let format = format_of(bytes).ok_or("it is not PNG, JPEG, GIF or WebP")?;
    if bytes.len() > MAX_IMAGE_BYTES {
        return Err(format!(
            "it is larger than the limit of {MAX_IMAGE_BYTES} bytes; make a smaller copy"
        ));
    }
    let size = imagesize::blob_size(bytes).map_err(|_| "it is damaged")?;
    let pixels = format!("{}×{} pixels", size.width, size.height);
    if size.width.max(size.height) > MAX_SIDE || size.width.min(size.height) == 0 {
        return Err(format!("it has {pixels}, and a side may have 1 to {MAX_SIDE}"));
    }
    Ok((Image { format, base64: BASE64_STANDARD.encode(bytes) }, pixels))
}
