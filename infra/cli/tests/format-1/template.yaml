AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: headsync keeps every site at the latest push of its GitHub branch.

Parameters:
  Architecture:
    Type: String
    AllowedValues: [x86_64, arm64]
    Default: x86_64
    Description: Give the same value to `sam build` and `sam deploy`.
  LogRetentionDays:
    Type: Number
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 180, 365]
    Default: 30
  StaleAfterSeconds:
    Type: Number
    Default: 3600
    Description: A site that is behind for longer raises an alarm.
  WebhookAlarm:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "true"
    Description: Turn it off if no webhook is set up, and sweeps find every push.
  MaxWorkers:
    Type: Number
    MinValue: 0
    MaxValue: 1000
    Default: 400
    Description: >-
      The most invocations for each of the two queues: from 2, or 0 for no cap. Keep it under half of
      the account's Lambda concurrency, so that hanging targets leave room for the receiver.
  Size:
    Type: String
    AllowedValues: [small, large]
    Default: small
    Description: Every function holds the whole configuration. A pattern counts as one site.
  EventBuses:
    Type: String
    Default: "*"
    Description: The event buses of this account and region that targets may use; `*` is a wildcard.

Mappings:
  Sizes:
    small: { MostSites: "10000", Receiver: 128, Worker: 256, Other: 512 }
    large: { MostSites: "150000", Receiver: 1024, Worker: 1024, Other: 2048 }

Conditions:
  CapsWorkers: !Not [!Equals [!Ref MaxWorkers, "0"]]
  ExpectsWebhooks: !Equals [!Ref WebhookAlarm, "true"]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    Environment:
      Variables:
        HEADSYNC_TABLE: !Ref Table
        HEADSYNC_OBSERVE_QUEUE: !Ref ObserveQueue
        HEADSYNC_DRIVE_QUEUE: !Ref DriveQueue
        HEADSYNC_KEY_ARN: !Ref Key
        HEADSYNC_SECRET_PREFIX: !Sub /headsync/${AWS::StackName}

Resources:
  # All state. The attributes are those of shared/aws/src/item.rs.
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
        - { AttributeName: due_shard, AttributeType: "N" }
        - { AttributeName: due_at, AttributeType: "N" }
        - { AttributeName: group_pk, AttributeType: S }
        - { AttributeName: group_sk, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      GlobalSecondaryIndexes:
        - IndexName: by-due
          KeySchema:
            - { AttributeName: due_shard, KeyType: HASH }
            - { AttributeName: due_at, KeyType: RANGE }
          Projection: { ProjectionType: KEYS_ONLY }
        - IndexName: by-group
          KeySchema:
            - { AttributeName: group_pk, KeyType: HASH }
            - { AttributeName: group_sk, KeyType: RANGE }
          Projection: { ProjectionType: ALL }
      TimeToLiveSpecification: { AttributeName: expires_at, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }

  # A message is only a wake-up, so one that is dead-lettered loses nothing: the next sweep
  # sends another. Visibility is just over the worker's timeout, so a crash costs little time.
  ObserveQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      RedrivePolicy: { deadLetterTargetArn: !GetAtt ObserveDeadLetters.Arn, maxReceiveCount: 10 }
  ObserveDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600
  DriveQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DriveDeadLetters.Arn, maxReceiveCount: 10 }
  DriveDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  AdminToken:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: The bearer token of headsync's admin API.
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  # It is kept as long as the table, whose sealed values only it opens.
  Key:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Description: The key of headsync's callback tokens and sealed values. Do not rotate it.
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }

  ReceiverFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: headsync-receiver }
    Properties:
      CodeUri: functions/receiver
      MemorySize: !FindInMap [Sizes, !Ref Size, Receiver]
      Timeout: 10
      LoggingConfig: { LogGroup: !Ref ReceiverLogs }
      FunctionUrlConfig: { AuthType: NONE }
      Policies:
        - Statement:
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:Query]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [config, bindings, sources, "name#*", "delivery#*", "watch#*", "rollouts#*", "history#*", "call#*", "blob#*"]
            # Not the configuration, which would let it send the workers' secrets anywhere.
            - Effect: Allow
              Action: [dynamodb:PutItem, dynamodb:UpdateItem]
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    ["delivery#*", "watch#*", "pull#*", "installation#*", "rollouts#*", "history#*", "call#*", "events#*", "blob#*"]
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: !GetAtt Key.Id
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: [!GetAtt ObserveQueue.Arn, !GetAtt DriveQueue.Arn]
            - Effect: Allow
              Action: ssm:GetParameter
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/headsync/${AWS::StackName}/receiver/*

  WorkerFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: headsync-worker }
    Properties:
      CodeUri: functions/worker
      MemorySize: !FindInMap [Sizes, !Ref Size, Worker]
      # The slowest target may take five minutes: see functions/admin/src/host.rs.
      Timeout: 330
      # Timers are messages that the worker sends itself, and Lambda would stop them at the
      # sixteenth. Every such chain is bounded or paced by the engine.
      RecursiveLoop: Allow
      LoggingConfig: { LogGroup: !Ref WorkerLogs }
      Environment:
        Variables:
          HEADSYNC_INBOUND_URL: !GetAtt ReceiverFunctionUrl.FunctionUrl
      Policies:
        - !Ref EnginePolicy
        - Statement:
            - Effect: Allow
              Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
              Resource: [!GetAtt ObserveQueue.Arn, !GetAtt DriveQueue.Arn]
            - Effect: Allow
              Action: events:DescribeEventBus
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:*
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: !GetAtt Key.Id
            - Effect: Allow
              Action: events:PutEvents
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBuses}

  # Not SAM's `SQS` event, which would grant the worker every queue in the account.
  ObserveMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref WorkerFunction
      EventSourceArn: !GetAtt ObserveQueue.Arn
      BatchSize: 10
      ScalingConfig: !If [CapsWorkers, { MaximumConcurrency: !Ref MaxWorkers }, !Ref AWS::NoValue]
      FunctionResponseTypes: [ReportBatchItemFailures]
  DriveMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref WorkerFunction
      EventSourceArn: !GetAtt DriveQueue.Arn
      BatchSize: 10
      ScalingConfig: !If [CapsWorkers, { MaximumConcurrency: !Ref MaxWorkers }, !Ref AWS::NoValue]
      FunctionResponseTypes: [ReportBatchItemFailures]

  ReconcilerFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: headsync-reconciler }
    Properties:
      CodeUri: functions/reconciler
      MemorySize: !FindInMap [Sizes, !Ref Size, Other]
      Timeout: 180
      LoggingConfig: { LogGroup: !Ref ReconcilerLogs }
      # The next tick is the retry.
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Events:
        # A longer `interval` in the configuration makes it skip sweeps, but not overdue work.
        Tick:
          Type: ScheduleV2
          Properties:
            ScheduleExpression: rate(1 minute)
      Policies:
        - !Ref EnginePolicy

  AdminFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: headsync-admin }
    Properties:
      CodeUri: functions/admin
      MemorySize: !FindInMap [Sizes, !Ref Size, Other]
      Timeout: 180
      LoggingConfig: { LogGroup: !Ref AdminLogs }
      FunctionUrlConfig: { AuthType: NONE }
      Environment:
        Variables:
          HEADSYNC_ADMIN_TOKEN_ARN: !Ref AdminToken
          HEADSYNC_MOST_SITES: !FindInMap [Sizes, !Ref Size, MostSites]
      Policies:
        - !Ref EnginePolicy
        - Statement:
            - Effect: Allow
              Action: [dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:Scan]
              Resource: !GetAtt Table.Arn
            - Effect: Allow
              Action: [ssm:GetParameter, ssm:PutParameter]
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/headsync/${AWS::StackName}/*
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: [!GetAtt AdminToken.Id, !GetAtt Key.Id]
            - Effect: Allow
              Action: events:DescribeEventBus
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:*

  # What a sweep needs. The worker, the reconciler and the admin function each run sweeps.
  EnginePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query]
            Resource: [!GetAtt Table.Arn, !Sub "${Table.Arn}/index/*"]
          - Effect: Allow
            Action: [dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringNotEquals: { dynamodb:LeadingKeys: [config] }
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: [!GetAtt ObserveQueue.Arn, !GetAtt DriveQueue.Arn]
          - Effect: Allow
            Action: ssm:GetParameter
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/headsync/${AWS::StackName}/worker/*

  ReceiverLogs:
    Type: AWS::Logs::LogGroup
    Properties: { RetentionInDays: !Ref LogRetentionDays }
  WorkerLogs:
    Type: AWS::Logs::LogGroup
    Properties: { RetentionInDays: !Ref LogRetentionDays }
  ReconcilerLogs:
    Type: AWS::Logs::LogGroup
    Properties: { RetentionInDays: !Ref LogRetentionDays }
  AdminLogs:
    Type: AWS::Logs::LogGroup
    Properties: { RetentionInDays: !Ref LogRetentionDays }

  # Each alarm has its entry in docs/monitoring.md.
  Alarms:
    Type: AWS::SNS::Topic
  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Some work has used up its attempts.
      Namespace: !Sub headsync/${AWS::StackName}
      MetricName: dead_letters
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  StaleSiteAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A site has been behind its branch for a long time.
      Namespace: !Sub headsync/${AWS::StackName}
      MetricName: oldest_stale_seconds
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref StaleAfterSeconds
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  SweepsStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No sweep has got through for 15 minutes.
      Namespace: !Sub headsync/${AWS::StackName}
      MetricName: sweeps
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  WebhooksFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: ExpectsWebhooks
    Properties:
      AlarmDescription: Sweeps find over a fifth of the pushes, so webhooks are being lost.
      Metrics:
        - { Id: result, Expression: "IF(found >= 3, found / pushes, 0)" }
        - Id: found
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: !Sub headsync/${AWS::StackName}
              MetricName: pushes_found
            Period: 3600
            Stat: Sum
        - Id: pushes
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: !Sub headsync/${AWS::StackName}
              MetricName: pushes
            Period: 3600
            Stat: Sum
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.2
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  ReceiverErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The receiver has failed to store a request.
      Namespace: !Sub headsync/${AWS::StackName}
      MetricName: receiver_errors
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  ReceiverCrashesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The receiver has crashed or timed out.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref ReceiverFunction }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  ReceiverThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda has turned a request to the receiver away.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{ Name: FunctionName, Value: !Ref ReceiverFunction }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]
      OKActions: [!Ref Alarms]
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Stalest site, seconds", "region": "${AWS::Region}",
            "stat": "Maximum", "period": 300, "metrics": [["headsync/${AWS::StackName}", "oldest_stale_seconds"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Pushes, and those found by sweeps", "region": "${AWS::Region}",
            "stat": "Sum", "period": 300, "metrics": [["headsync/${AWS::StackName}", "pushes"], ["headsync/${AWS::StackName}", "pushes_found"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Dead letters", "region": "${AWS::Region}",
            "stat": "Maximum", "period": 300, "metrics": [["headsync/${AWS::StackName}", "dead_letters"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Work", "region": "${AWS::Region}",
            "stat": "Sum", "period": 300, "metrics": [["headsync/${AWS::StackName}", "attempts"], ["headsync/${AWS::StackName}", "sweeps"], ["headsync/${AWS::StackName}", "receiver_errors"]]}}
        ]}

Outputs:
  AlarmTopic:
    Description: Subscribe to it to be told.
    Value: !Ref Alarms
  WebhookUrl:
    Description: The payload URL for GitHub.
    Value: !Sub ${ReceiverFunctionUrl.FunctionUrl}github
  AdminUrl:
    Description: HEADSYNC_URL
    Value: !GetAtt AdminFunctionUrl.FunctionUrl
  AdminTokenSecret:
    Description: The Secrets Manager secret that holds HEADSYNC_ADMIN_TOKEN.
    Value: !Ref AdminToken
  KeySecret:
    Value: !Ref Key
  TableName:
    Value: !Ref Table
  ObserveQueueUrl:
    Value: !Ref ObserveQueue
  DriveQueueUrl:
    Value: !Ref DriveQueue
