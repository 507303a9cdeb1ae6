"""Fails if a route or a form of the page ignores the session, its role, its scope or its CSRF token.

The routes are read from the source code. The forms are those that the admin token sees.
"""

import re
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urlencode, urljoin

from access_fixture import (
    ADMIN_TOKEN,
    CANARY,
    Response,
    Rollout,
    call_as_admin,
    create_scoped_tokens,
    create_token,
    load_rollouts,
    read_protected_state,
    send_request,
)

SOURCE_DIRECTORY = Path(__file__).parents[5] / "shared/http/src/page"
FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded"}

# Part of a token's name and of the configuration file, which only an admin can read.
ADMIN_MARKER = "classified"

# Values for the inputs that a user fills in.
INPUT_VALUES = {"name": "missing", "role": "viewer", "sha": "0" * 40, "text": "shadow = true", "definition": "{}"}

Form = tuple[str, tuple[tuple[str, str], ...]]


class FormParser(HTMLParser):
    """Collects the URL and the fields of each POST form, once for each of its named buttons."""

    def __init__(self, page_url: str) -> None:
        super().__init__()
        self.page_url = page_url
        self.forms: set[Form] = set()
        self.url: str | None = None
        self.fields: dict[str, str] = {}
        self.buttons: list[dict[str, str]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        name = attributes.get("name")
        if tag == "form" and attributes.get("method") == "post":
            self.url, self.fields, self.buttons = urljoin(self.page_url, attributes.get("action")), {}, []
        elif name and tag == "button":
            self.buttons.append({name: attributes.get("value", "")})
        elif name and name != "csrf_token":
            self.fields[name] = attributes.get("value") or INPUT_VALUES.get(name, "")

    def handle_endtag(self, tag: str) -> None:
        if tag == "form" and self.url:
            self.forms |= {(self.url, tuple((self.fields | button).items())) for button in self.buttons or [{}]}
            self.url = None


class Session:
    def __init__(self, token: str) -> None:
        response = send_request("post", "/sign-in", FORM_HEADERS, urlencode({"token": token}))
        self.headers = {"Cookie": response.headers["Set-Cookie"].split(";")[0]}
        self.csrf_token = re.findall(r'name="csrf_token" value="(\w+)"', self.get_page("/").text)[0]

    def get_page(self, url: str) -> Response:
        return send_request("get", url, self.headers)

    def submit_form(self, form: Form, csrf_token: str | None = None) -> Response:
        body = urlencode([*form[1], ("csrf_token", csrf_token or self.csrf_token)])
        return send_request("post", form[0], self.headers | FORM_HEADERS, body)


def list_routes(method: str) -> list[str]:
    source = "".join(path.read_text() for path in SOURCE_DIRECTORY.rglob("*.rs"))
    routes = re.findall(r'\.route\(\s*"([^"]+)",(.*)', source)
    assert len(routes) == source.count(".route("), "a route's path is not a string literal"
    paths = [path for path, handlers in routes if re.search(rf"\b{method}\(", handlers)]
    return [path for path in paths if path != "/sign-in" and not path.endswith((".css", ".js", ".svg"))]


def list_queries(rollout: Rollout) -> list[str]:
    selections = [{"repo": rollout.repo}, {"repo": rollout.repo_id}, {}]
    return [
        urlencode({"name": rollout.site, "site": rollout.site, "id": rollout.deploy_id, **selection})
        for selection in selections
    ]


def check_pages(urls: list[str], viewer: Session, scoped_sessions: list[Session], foreign_markers: list[str]) -> None:
    for url in urls:
        anonymous = send_request("get", url, {})
        assert anonymous.status == 401 or (anonymous.status == 303 and not anonymous.text), url
        assert ADMIN_MARKER not in viewer.get_page(url).text, url
        for session in scoped_sessions:
            text = session.get_page(url).text
            # A page may repeat its query.
            leaked = [marker for marker in [ADMIN_MARKER, *foreign_markers] if marker in text and marker not in url]
            assert not leaked, (url, leaked)


def collect_forms(urls: list[str], admin: Session) -> set[Form]:
    forms: set[Form] = set()
    for url in urls:
        parser = FormParser(url)
        parser.feed(admin.get_page(url).text)
        forms |= {form for form in parser.forms if ("action", "sign-out") not in form[1]}
    assert set(list_routes("post")) <= {url.split("?")[0] for url, _ in forms}, "a POST route has no form"
    return forms


def main() -> None:
    create_token(ADMIN_MARKER, "viewer")
    admin, viewer = Session(ADMIN_TOKEN), Session(create_token("viewer", "viewer"))
    scoped_sessions = [Session(token) for token in create_scoped_tokens().values()]
    rollouts = load_rollouts()
    foreign_rollouts = [rollout for rollout in rollouts.values() if CANARY in rollout.repo]
    queries = [
        "",
        "search=can",
        "state=dead",
        *(query for rollout in foreign_rollouts for query in list_queries(rollout)),
    ]
    urls = [f"{path}?{query}" for path in list_routes("get") for query in queries]
    rows = [row for row in call_as_admin("/api/status")["items"] if CANARY in row["repo"]]
    check_pages(urls, viewer, scoped_sessions, [CANARY, *(row["desired"][:7] for row in rows)])
    for session in scoped_sessions:
        assert session.get_page("/site?name=own").status == 200

    state = read_protected_state()
    forms = collect_forms(urls, admin)
    for form in sorted(forms):
        assert send_request("post", form[0], FORM_HEADERS, urlencode(form[1])).status == 401, form
        assert admin.submit_form(form, viewer.csrf_token).status == 403, form
        assert viewer.submit_form(form).status == 403, form
        for session in scoped_sessions:
            session.submit_form(form)
        assert read_protected_state() == state, form
    print(f"checked {len(urls)} pages and {len(forms)} forms")


main()
