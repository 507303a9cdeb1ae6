//! Verifies and stores webhooks, triggers, calls and callbacks. Its role can read no credential for a source or a target.

use std::sync::Arc;

use headsync_app::Receiver;
use headsync_aws::{Stack, StartError};
use headsync_config::Audience;
use headsync_http::{PeerAddress, add_fallback, create_inbound_router};
use headsync_secrets::Secrets;
use lambda_http::request::RequestContext;
use lambda_http::{Request, RequestExt};
use tower::ServiceBuilder;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), StartError> {
    let stack = &Stack::from_env().await?;
    let receiver = Receiver::new(stack.scheduler.clone(), stack.metrics.clone());
    let secrets = Secrets::new(stack.get_secrets(Audience::Receiver));
    let routes = add_fallback(create_inbound_router(Arc::new(receiver), secrets));
    let emit_metrics = move |response| {
        stack.emit_metrics();
        response
    };
    let service = ServiceBuilder::new().map_request(add_peer_address).map_response(emit_metrics).service(routes);
    lambda_http::run(service).await
}

fn add_peer_address(mut request: Request) -> Request {
    // A function URL keeps only the first entry of this header, which the sender writes.
    request.headers_mut().remove("x-forwarded-for");
    if let Some(RequestContext::ApiGatewayV2(context)) = request.request_context_ref()
        && let Some(address) = context.http.source_ip.as_ref().and_then(|address| address.parse().ok())
    {
        request.extensions_mut().insert(PeerAddress(address));
    }
    request
}
