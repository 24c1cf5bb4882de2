//! One run: its limits, checks, journal and library.

mod budgets;
mod builder;
mod chaos;
mod ending;
mod library;
mod resume;
mod secrets;
mod verification;
