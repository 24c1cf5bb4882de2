//! Every integration test, in one binary.

mod model_server;
mod support;
