//! The URL of a service in a region.

use aws_config::SdkConfig;
use aws_types::service_config::ServiceConfigKey;

use crate::request::Service;

/// By the prefix of a region's name. Every other region is under `amazonaws.com`.
const DNS_SUFFIXES: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("us-isof-", "csp.hci.ic.gov"),
];

pub fn get_dns_suffix(region: &str) -> &'static str {
    DNS_SUFFIXES.iter().find(|(prefix, _)| region.starts_with(prefix)).map_or("amazonaws.com", |(_, suffix)| suffix)
}

/// `AWS_ENDPOINT_URL_<SERVICE>`, `AWS_ENDPOINT_URL` and a profile's `endpoint_url` take precedence.
pub(crate) fn resolve_endpoint(config: &SdkConfig, service: &Service, region: &str) -> String {
    let key = ServiceConfigKey::builder().service_id(service.id).env("AWS_ENDPOINT_URL").profile("endpoint_url");
    let service_url = key.build().ok().and_then(|key| config.service_config()?.load_config(key));
    service_url.or_else(|| config.endpoint_url().map(String::from)).unwrap_or_else(|| {
        let uses_fips = config.use_fips() == Some(true) && !is_default_endpoint_fips(service, region);
        let variant = if uses_fips { "-fips" } else { "" };
        format!("https://{}{variant}.{region}.{}", service.endpoint_prefix, get_dns_suffix(region))
    })
}

fn is_default_endpoint_fips(service: &Service, region: &str) -> bool {
    match service.endpoint_prefix {
        "dynamodb" | "events" | "sqs" | "ssm" | "sts" => region.starts_with("us-gov-"),
        "states" => region == "us-gov-west-1",
        _ => false,
    }
}
