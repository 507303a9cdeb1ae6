//! The syntax of ARNs, regions and resource names.

/// The ARN of a regional resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arn<'a> {
    pub partition: &'a str,
    pub service: &'a str,
    pub region: &'a str,
    pub account: &'a str,
    pub resource: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let fields: Vec<_> = text.splitn(6, ':').collect();
        let ["arn", partition, service, region, account, resource] = fields[..] else { return None };
        let is_valid = is_name(partition, "-", 32)
            && is_region(region)
            && account.len() == 12
            && account.bytes().all(|byte| byte.is_ascii_digit());
        is_valid.then_some(Self { partition, service, region, account, resource })
    }
}

/// Rejects labels such as `s3` and `s3-us-west-2`, under which anybody can own a host in `amazonaws.com`.
pub(super) fn is_region(text: &str) -> bool {
    let Some((area, number)) = text.rsplit_once('-') else { return false };
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    area.contains('-') && area.split('-').all(is_word) && matches!(number.as_bytes(), [b'1'..=b'9'])
}

pub(super) fn check_region(region: Option<&str>) -> Result<(), String> {
    match region {
        Some(region) if !is_region(region) => Err(format!(r#"`region` must be like "eu-west-1", but is {region:?}"#)),
        _ => Ok(()),
    }
}

/// Whether `text` has 1 to `max_length` characters, each an ASCII letter, a digit or one of `punctuation`.
pub(super) fn is_name(text: &str, punctuation: &str, max_length: usize) -> bool {
    (1..=max_length).contains(&text.len())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}
