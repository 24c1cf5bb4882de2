//! Why a worker cannot start, or cannot go on.

use crate::run::StartError;

/// What is wrong with the way to the server, as the worker was given it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AddressError {
    #[error("cannot use the server's URL or certificate: {}", crate::net::root_cause(.0))]
    Endpoint(#[from] tonic::transport::Error),
    #[error("RECKON_TOKEN holds characters that no token has")]
    Token,
}

impl From<AddressError> for StartError {
    fn from(error: AddressError) -> Self {
        Self::usage(error.to_string())
    }
}

/// Why a worker gives up on its server. Connecting again would not help.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WorkerError {
    /// The server does not take the token, or takes no workers. The text is its own.
    #[error("{0}")]
    Refused(String),
    #[error("that is no reckon server, or one built without the feature grpc")]
    NotReckon,
    #[error("an order of the server cannot be read ({0}); upgrade this worker")]
    UnreadableOrder(serde_json::Error),
}
