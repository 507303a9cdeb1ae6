use headsync_config::{Config, Site};

/// A `[[site]]` table. `repo` and `target` have defaults, which `keys` can replace.
pub fn format_site(name: &str, keys: &str) -> String {
    let defaults = [("repo =", "repo = 'acme/docs'\n"), ("target", "target.kind = 'eventbridge'\n")];
    let is_missing = |key: &str| !keys.lines().any(|line| line.trim_start().starts_with(key));
    let defaults: String = defaults.into_iter().filter(|(key, _)| is_missing(key)).map(|(_, line)| line).collect();
    format!("[[site]]\nname = '{name}'\n{defaults}{keys}\n")
}

/// Parses `site_tables` after `[github]` and the source `plain`, of kind `git`.
pub fn parse_config(site_tables: &str) -> Result<Config, String> {
    let sources = "github = {}\nsource = [{ name = 'plain', kind = 'git', url = 'https://git.example' }]";
    Config::parse(&format!("{sources}\n{site_tables}")).map_err(|error| error.to_string())
}

pub fn parse_site(keys: &str) -> Site {
    parse_config(&format_site("docs", keys)).unwrap().sites.get("docs").unwrap().clone()
}
