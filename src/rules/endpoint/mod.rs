//! Rules about a server that is reached over HTTP.

mod cors_wildcard;
mod hidden_route;
mod insecure_url;
mod metadata_exposure;
mod no_auth;
mod origin_unchecked;
mod public_tunnel;
