"""Prints the resources of every kind that a stack or the smoke test creates."""

import boto3

LISTINGS = [
    ("cloudformation", "list_stacks", "StackSummaries[?StackStatus!='DELETE_COMPLETE'].StackName"),
    ("cloudwatch", "describe_alarms", "MetricAlarms[].AlarmName"),
    ("cloudwatch", "list_dashboards", "DashboardEntries[].DashboardName"),
    ("codebuild", "list_projects", "projects"),
    ("dynamodb", "list_backups", "BackupSummaries[].BackupName"),
    ("dynamodb", "list_tables", "TableNames"),
    ("iam", "list_policies", "Policies[?!contains(Arn, ':aws:policy')].PolicyName"),
    ("iam", "list_roles", "Roles[].RoleName"),
    ("lambda", "list_event_source_mappings", "EventSourceMappings[].UUID"),
    ("lambda", "list_functions", "Functions[].FunctionName"),
    ("logs", "describe_log_groups", "logGroups[].logGroupName"),
    ("s3", "list_buckets", "Buckets[].Name"),
    ("scheduler", "list_schedules", "Schedules[].Name"),
    ("secretsmanager", "list_secrets", "SecretList[].Name"),
    ("sns", "list_topics", "Topics[].TopicArn"),
    ("sqs", "list_queues", "QueueUrls"),
    ("ssm", "describe_parameters", "Parameters[].Name"),
    ("stepfunctions", "list_state_machines", "stateMachines[].name"),
]

for service, operation, expression in LISTINGS:
    options = {"IncludePlannedDeletion": True} if service == "secretsmanager" else {}
    pages = boto3.client(service).get_paginator(operation).paginate(**options)
    for name in filter(None, pages.search(expression)):
        print(operation, name)
