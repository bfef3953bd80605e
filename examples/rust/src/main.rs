//! Post one call's usage to `lanemeter serve`, with retries that cannot count it twice.

use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, error::Error, thread};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// All that lanemeter needs of a provider's body, so no text leaves the gateway.
#[derive(Deserialize, Serialize)]
struct Response {
    id: Option<String>,
    model: Option<String>,
    service_tier: Option<String>,
    usage: Option<Box<RawValue>>, // verbatim: an f64 would round a charge
}

#[derive(Serialize)]
struct Event {
    id: String,
    time: u128, // Unix milliseconds
    route: String,
    tenant: String,
    response: Response,
}

/// Sends the same bytes on every attempt. The ledger keeps one call for each id and time.
fn report(url: &str, events: &[Event]) -> Result<(), Box<dyn Error>> {
    let body = serde_json::to_string(events)?;
    let mut pause = Duration::from_millis(250);
    loop {
        let trouble = match post(url, &body) {
            Ok((status @ (429 | 500..), reply)) => format!("HTTP {status}: {reply}"),
            Ok((status, reply)) => {
                let receipt: Value = serde_json::from_str(&reply).unwrap_or_default();
                if receipt["accepted"] == events.len() {
                    return Ok(());
                }
                // The reply names the events that were rejected, which would be rejected again.
                return Err(format!("HTTP {status}: {reply}").into());
            }
            Err(error) => error.to_string(),
        };
        if pause > Duration::from_secs(60) {
            return Err(trouble.into());
        }
        eprintln!("trying again in {pause:?}: {trouble}");
        thread::sleep(pause);
        pause *= 2;
    }
}

fn post(url: &str, body: &str) -> Result<(u16, String), ureq::Error> {
    let mut request = ureq::post(format!("{}/v1/events", url.trim_end_matches('/')))
        .config()
        .http_status_as_error(false)
        .timeout_global(Some(Duration::from_secs(30)))
        .build()
        .content_type("application/json");
    if let Ok(token) = env::var("LANEMETER_TOKEN") {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let mut response = request.send(body)?;
    let reply = response.body_mut().read_to_string()?;
    Ok((response.status().as_u16(), reply))
}

fn main() -> Result<(), Box<dyn Error>> {
    let upstream_body = r#"{"id": "chatcmpl-1", "model": "gpt-4o", "choices": [{"message": {"content": "Hello"}}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 900}}}"#;

    // Set the id and the time once, when the call is made.
    let events = [Event {
        id: uuid::Uuid::new_v4().to_string(),
        time: SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis(),
        route: "openai".into(),
        tenant: "acme".into(),
        response: serde_json::from_str(upstream_body)?,
    }];
    // A gateway does this in a thread that gathers events from a channel, off the request's path.
    let url = env::var("LANEMETER_URL").unwrap_or("http://127.0.0.1:8321".into());
    report(&url, &events)?;
    println!("stored {}", events[0].id);
    Ok(())
}
