"""Computes what CloudFormation would create from a SAM template and parameter values, without an emulator."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator
from samtranslator.yaml_helper import yaml_parse

Json = dict[str, Any]

REGION = "us-east-1"
ACCOUNT = "123456789012"
NO_VALUE = object()


class ParameterError(Exception):
    """A constraint or a rule rejects the parameter values."""


@dataclass
class Stack:
    """Only the references to resources are unresolved."""

    resources: Json
    outputs: Json

    def get_properties(self, logical_id: str) -> Json:
        properties: Json = self.resources[logical_id].get("Properties", {})
        return properties

    def get_variables(self, function: str) -> Json:
        variables: Json = self.get_properties(f"{function}Function")["Environment"]["Variables"]
        return variables

    def list_ids(self, resource_type: str) -> list[str]:
        return [logical_id for logical_id, resource in self.resources.items() if resource["Type"] == resource_type]

    def list_statements(self, function: str) -> list[Json]:
        """Returns the statements of the function's role, except those of AWS managed policies."""
        role = self.get_properties(f"{function}FunctionRole")
        managed = [self.get_properties(arn["Ref"]) for arn in role["ManagedPolicyArns"] if isinstance(arn, dict)]
        policies = role.get("Policies", []) + managed
        return [statement for policy in policies for statement in policy["PolicyDocument"]["Statement"]]


def to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@functools.cache
def translate_template(path: Path) -> Json:
    """Runs SAM's translator, on the template as `sam package` would leave it."""
    template = yaml_parse(re.sub(r"CodeUri: \S+", "CodeUri: s3://bucket/key", path.read_text()))
    translated: Json = Translator({}, Parser()).translate(template, {})
    return translated


def resolve_stack(path: Path, parameters: Mapping[str, str], stack_name: str = "headsync") -> Stack:
    template = translate_template(path)
    values = {name: str(parameter["Default"]) for name, parameter in template["Parameters"].items()} | dict(parameters)
    for name, value in values.items():
        check_constraints(name, template["Parameters"][name], value)
    pseudo_values = {"Partition": "aws", "Region": REGION, "AccountId": ACCOUNT, "StackName": stack_name}
    resolver = Resolver(template, values | {f"AWS::{name}": value for name, value in pseudo_values.items()})
    for rule in template.get("Rules", {}).values():
        for assertion in rule["Assertions"] if resolver.resolve(rule.get("RuleCondition", True)) else []:
            if not resolver.resolve(assertion["Assert"]):
                raise ParameterError(assertion["AssertDescription"])
    return Stack(resolver.resolve_section("Resources"), resolver.resolve_section("Outputs"))


def check_constraints(name: str, parameter: Json, value: str) -> None:
    is_allowed = value in map(str, parameter.get("AllowedValues", [value]))
    is_match = re.fullmatch(parameter.get("AllowedPattern", ".*"), value)
    is_in_range = "MinValue" not in parameter or parameter["MinValue"] <= float(value) <= parameter["MaxValue"]
    if not (is_allowed and is_match and is_in_range):
        raise ParameterError(f"{name} cannot be {value!r}")


@dataclass
class Resolver:
    template: Json
    values: dict[str, str]

    def resolve_section(self, section: str) -> Json:
        """Returns the entries whose condition holds."""
        return {
            name: self.resolve({key: value for key, value in entry.items() if key != "Condition"})
            for name, entry in self.template[section].items()
            if "Condition" not in entry or self.evaluate_condition(entry["Condition"])
        }

    def evaluate_condition(self, name: str) -> bool:
        return bool(self.resolve(self.template["Conditions"][name]))

    def resolve(self, node: Any) -> Any:
        match node:
            case {"Ref": "AWS::NoValue"}:
                return NO_VALUE
            case {"Ref": name}:
                return self.values.get(name, node)
            case {"Condition": str(name)}:
                return self.evaluate_condition(name)
            case {"Fn::If": [condition, if_true, if_false]}:
                return self.resolve(if_true if self.evaluate_condition(condition) else if_false)
            case {"Fn::Equals": [left, right]}:
                return self.resolve(left) == self.resolve(right)
            case {"Fn::Not": [operand]}:
                return not self.resolve(operand)
            case {"Fn::And": operands}:
                return all(self.resolve(operands))
            case {"Fn::Or": operands}:
                return any(self.resolve(operands))
            case {"Fn::FindInMap": arguments}:
                name, row, column = self.resolve(arguments)
                return self.template["Mappings"][name][row][column]
            case {"Fn::Split": [delimiter, text]}:
                return self.resolve(text).split(delimiter)
            case {"Fn::Join": [str(delimiter), items]}:
                return delimiter.join(self.resolve(items))
            case {"Fn::Sub": str(text)}:
                return self.substitute_variables(text, {})
            case {"Fn::Sub": [text, variables]}:
                return self.substitute_variables(text, self.resolve(variables))
            case dict():
                return {key: value for key in node if (value := self.resolve(node[key])) is not NO_VALUE}
            case list():
                return [value for value in map(self.resolve, node) if value is not NO_VALUE]
            case _:
                return node

    def substitute_variables(self, text: str, variables: dict[str, str]) -> Any:
        values = self.values | variables
        text = re.sub(r"\$\{(.+?)\}", lambda match: values.get(match[1], match[0]), text)
        return {"Fn::Sub": text} if "${" in text else text
