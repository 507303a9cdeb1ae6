"""Restarts the processes of the emulated receiver function."""

import boto3

client = boto3.client("lambda")
[receiver] = (function for function in client.list_functions()["Functions"] if "Receiver" in function["FunctionName"])
# The emulator stops a function's processes on any update of its environment, even to the same variables.
client.update_function_configuration(
    FunctionName=receiver["FunctionName"], Environment={"Variables": receiver["Environment"]["Variables"]}
)
