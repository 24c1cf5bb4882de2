//! Config files and trust.

mod layers;
mod trust;
