//! Runs that were stored in each format.
