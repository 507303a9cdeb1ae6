"""Prints the parameters, regions and access keys that the SAM CLI derives from the arguments and the environment."""

import json
from typing import Any

import boto3
import click
from samcli.cli.options import profile_option, region_option
from samcli.commands._utils.options import parameter_override_option


def print_evaluation(**options: Any) -> None:
    # SAM uses both the session that its options configure and new sessions.
    sessions = [boto3.DEFAULT_SESSION, boto3.Session()]
    identities = [f"{session.get_credentials().access_key}/{session.region_name}" for session in sessions]
    print(json.dumps({"parameters": options["parameter_overrides"], "identities": identities}))


create_command = click.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
create_command(region_option(profile_option(parameter_override_option(print_evaluation))))()
