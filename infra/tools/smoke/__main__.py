"""Tests headsync on an AWS account and a GitHub repo of your own, and deletes every resource that it creates."""

import argparse
import json
import os
import re
import secrets
import signal
import sys
import tarfile
import tempfile
import traceback
from pathlib import Path

from smoke.checks import CHECKS
from smoke.cleanup import delete_resources
from smoke.installation import Installation, Options
from smoke.process import run_program

ROOT = Path(__file__).resolve().parents[3]
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
INTERRUPTED_EXIT_CODE = 130


def parse_prefix(text: str) -> str:
    if not re.fullmatch(r"headsync-smoke-[0-9a-f]{6}", text):
        raise argparse.ArgumentTypeError("expected the prefix that a run printed, such as headsync-smoke-0a1b2c")
    return text


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="infra/smoke", description=__doc__)
    parser.add_argument("--region", required=True, help="the AWS region")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--repo", metavar="OWNER/NAME", help="a public scratch repo that GITHUB_TOKEN can access")
    action.add_argument("--cleanup", type=parse_prefix, metavar="PREFIX", help="only delete a killed run's resources")
    parser.add_argument("--check", action="append", choices=CHECKS, help="run only this check; can be repeated")
    parser.add_argument("--codepipeline", metavar="ARN", help="also start this pipeline, whose source is the repo")
    parser.add_argument("--amplify-branch", metavar="ARN", help="also build this Amplify branch of the repo")
    parser.add_argument("--api-url", default="https://api.github.com", help="the URL of GitHub's API")
    parser.add_argument("--archive", type=Path, help="a release archive; by default infra/release builds one")
    parser.add_argument("--test-binary", type=Path, help="the built `cli` tests; by default cargo builds them")
    args = parser.parse_args()
    if args.repo and not os.environ.get("GITHUB_TOKEN"):
        parser.error("GITHUB_TOKEN is not set")
    return args


def build_test_binary() -> Path:
    command = ["cargo", "test", "--locked", "--test", "cli", "--no-run", "--message-format=json"]
    artifacts = map(json.loads, run_program(command, directory=ROOT).splitlines())
    return next(Path(item["executable"]) for item in artifacts if item.get("target", {}).get("name") == "cli")


def extract_archive(archive_path: Path, output_directory: Path) -> Path:
    """Returns the path of the command."""
    with tarfile.open(archive_path) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(output_directory)
    return next(output_directory.glob("*/headsync"))


def run_checks(installation: Installation, names: list[str]) -> int:
    """Returns the number of failed checks."""
    failure_count = 0
    for name in names:
        print(f"run   {name}", flush=True)
        try:
            CHECKS[name](installation)
            print(f"ok    {name}", flush=True)
        except Exception:  # noqa: BLE001 (one failed check must not skip the others)
            print(f"FAIL  {name}\n{traceback.format_exc()}", flush=True)
            failure_count += 1
    return failure_count


def run_smoke_test(args: argparse.Namespace, prefix: str, directory: Path) -> int:
    """Returns the exit code."""
    if not args.archive or not args.test_binary:
        print("Building the release archive and the tests. This can take 30 minutes.", flush=True)
    archive_path = args.archive or Path(run_program([ROOT / "infra/release"]).splitlines()[-1])
    test_binary = (args.test_binary or build_test_binary()).resolve()
    options = Options(args.repo, args.api_url, args.codepipeline, args.amplify_branch, test_binary)
    installation = Installation(prefix, extract_archive(archive_path, directory), directory, options)
    print(f"If this process is killed, run: infra/smoke --region {args.region} --cleanup {prefix}", flush=True)
    try:
        return int(run_checks(installation, args.check or list(CHECKS)) > 0)
    finally:
        # A second Ctrl-C must not interrupt the cleanup.
        for stop_signal in STOP_SIGNALS:
            signal.signal(stop_signal, signal.SIG_IGN)
        delete_resources(prefix)


def main() -> int:
    args = parse_arguments()
    os.environ["AWS_REGION"] = os.environ["AWS_DEFAULT_REGION"] = args.region
    # boto3 would prefer this variable to AWS_PROFILE, and the Rust SDK ignores it.
    if legacy_profile := os.environ.pop("AWS_DEFAULT_PROFILE", None):
        os.environ.setdefault("AWS_PROFILE", legacy_profile)
    if args.cleanup:
        delete_resources(args.cleanup)
        return 0
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory() as directory:
            return run_smoke_test(args, f"headsync-smoke-{secrets.token_hex(3)}", Path(directory))
    except KeyboardInterrupt:
        return INTERRUPTED_EXIT_CODE


if __name__ == "__main__":
    sys.exit(main())
