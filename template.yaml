AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: headsync keeps every site at the latest push of its branch.

Metadata:
  AWS::CloudFormation::Interface:
    ParameterGroups:
      - Label: { default: Capacity }
        Parameters: [Size, MaxWorkers, MaxRouteWorkers, Architecture]
      - Label: { default: Targets }
        Parameters:
          [EventBuses, CodeBuildProjects, CodePipelines, AmplifyBranches, StateMachines, LambdaFunctions, HttpApis, FunctionUrls]
      - Label: { default: Alarms and logs }
        Parameters: [AlarmEmail, AlarmTopicArn, StaleAfterSeconds, WebhookAlarm, LogRetentionDays]
      - Label: { default: Security }
        Parameters: [AdminAuth, KmsKeyArn, PermissionsBoundaryArn]
      - Label: { default: Private network }
        Parameters: [SubnetIds, SecurityGroupIds, ExtraCaLayerArn]
      - Label: { default: Custom domain }
        Parameters: [DomainName, CertificateArn, HostedZoneId]
      - Label: { default: Recovery }
        Parameters: [ExistingTableName, ExistingKeyArn]

# docs/aws.md explains each parameter. An empty value turns a feature off.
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
    Description: Alarm when webhooks are being lost. Turn it off if no webhook is configured.
  MaxWorkers:
    Type: Number
    MinValue: 0
    MaxValue: 1000
    Default: 2
    Description: >-
      The maximum concurrent invocations for each of the observe and drive queues: from 2, or 0 for no
      limit on any queue. Keep twice this, plus MaxRouteWorkers, under the account's Lambda concurrency,
      so that the receiver can always run. The defaults fit a new account's concurrency of 10.
  MaxRouteWorkers:
    Type: Number
    MinValue: 2
    MaxValue: 1000
    Default: 2
    Description: The maximum concurrent invocations for rules, debounced calls and notifications.
  Size:
    Type: String
    AllowedValues: [small, large]
    Default: small
    Description: Sets the functions' memory by the number of sites, because each holds the whole configuration. A pattern counts as one site.
  EventBuses:
    Type: String
    Default: "*"
    AllowedPattern: '[^\s:]*'
    Description: The names of the event buses in this account and region that targets and notifications may use, comma-separated; `*` is a wildcard.
  CodeBuildProjects:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:codebuild:[a-z0-9*-]+:[0-9*]+:project/[^\s,]+(,(?!$)|$))*
    Description: The ARNs of the projects that `codebuild` targets may build, comma-separated; `*` is a wildcard.
  CodePipelines:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:codepipeline:[a-z0-9*-]+:[0-9*]+:[^\s,]+(,(?!$)|$))*
    Description: The ARNs of the pipelines that `codepipeline` targets may start, comma-separated; `*` is a wildcard.
  AmplifyBranches:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:amplify:[a-z0-9*-]+:[0-9*]+:apps/[^\s,/]+/branches/[^\s,]+(,(?!$)|$))*
    Description: The ARNs of the branches that `amplify` targets may build, comma-separated; `*` is a wildcard.
  StateMachines:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:states:[a-z0-9*-]+:[0-9*]+:stateMachine:[^\s,]+(,(?!$)|$))*
    Description: The ARNs of the state machines that `stepfunctions` targets may start, comma-separated; `*` is a wildcard.
  LambdaFunctions:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:lambda:[a-z0-9*-]+:[0-9*]+:function:[^\s,]+(,(?!$)|$))*
    Description: The ARNs of the functions that `lambda` targets may invoke, comma-separated; `*` is a wildcard.
  HttpApis:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:execute-api:[a-z0-9*-]+:[0-9*]+:[^\s,]+(,(?!$)|$))*
    Description: The execute-api ARNs of the routes that signed `http` targets may call, comma-separated; `*` is a wildcard.
  FunctionUrls:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:lambda:[a-z0-9*-]+:[0-9*]+:function:[^\s,]+(,(?!$)|$))*
    Description: The ARNs of the functions whose URLs signed `http` targets may call, comma-separated; `*` is a wildcard.
  AlarmEmail:
    Type: String
    Default: ""
    AllowedPattern: ([^\s@,]+@[^\s@,]+)?
    Description: An email address for the alarms. It must confirm the subscription.
  AlarmTopicArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:sns:[a-z0-9-]+:\d{12}:[\w-]+)?
    Description: A standard SNS topic in this region, which receives the alarms in addition to the stack's own topic.
  AdminAuth:
    Type: String
    AllowedValues: [token, iam]
    Default: token
    Description: With `iam`, a request to the admin URL needs a SigV4 signature as well as a token. A browser cannot sign.
  KmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[\w-]+)?
    ConstraintDescription: must be the ARN of a key, not of an alias
    Description: A symmetric KMS key for the table, queues, logs, secrets, parameters and topic. See docs/aws.md for its key policy.
  PermissionsBoundaryArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:iam::(\d{12}|aws):policy/\S+)?
    Description: A managed policy that becomes the permissions boundary of every role.
  SubnetIds:
    Type: String
    Default: ""
    AllowedPattern: (subnet-[0-9a-f]+(,subnet-[0-9a-f]+)*)?
    Description: Private subnets, comma-separated, for the functions that call sources and targets. They need a route to the AWS APIs.
  SecurityGroupIds:
    Type: String
    Default: ""
    AllowedPattern: (sg-[0-9a-f]+(,sg-[0-9a-f]+)*)?
    Description: The security groups of the functions in SubnetIds, comma-separated.
  ExtraCaLayerArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:lambda:[a-z0-9-]+:\d{12}:layer:[\w-]+:\d+)?
    ConstraintDescription: must be the ARN of a layer version
    Description: A Lambda layer version with the file ca.pem, whose certificates are trusted in addition to the public roots.
  DomainName:
    Type: String
    Default: ""
    AllowedPattern: ([a-z0-9-]+(\.[a-z0-9-]+)+)?
    Description: A domain name for webhooks, triggers and callbacks, such as hooks.example.com.
  CertificateArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:acm:[a-z0-9-]+:\d{12}:certificate/[\w-]+)?
    Description: An ACM certificate for DomainName, in this region.
  HostedZoneId:
    Type: String
    Default: ""
    AllowedPattern: "[A-Z0-9]*"
    Description: The Route 53 zone in which to create the record for DomainName. Without it, create a CNAME to the DomainTarget output.
  ExistingTableName:
    Type: String
    Default: ""
    AllowedPattern: ([\w.-]{3,255})?
    Description: The TableName output of a deleted stack, or a restored table. The stack then creates no table.
  ExistingKeyArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:secretsmanager:[a-z0-9-]+:\d{12}:secret:[\w/+=.@-]+-[A-Za-z0-9]{6})?
    ConstraintDescription: must be the complete ARN of a secret
    Description: The KeySecret output of the stack that wrote ExistingTableName.

Rules:
  MaxWorkersIsNotOne:
    Assertions:
      - Assert: !Not [!Equals [!Ref MaxWorkers, "1"]]
        AssertDescription: MaxWorkers must be 0 or at least 2, which is Lambda's minimum.
  TableAndKeyAreSetTogether:
    RuleCondition: !Or [!Not [!Equals [!Ref ExistingTableName, ""]], !Not [!Equals [!Ref ExistingKeyArn, ""]]]
    Assertions:
      - Assert: !And [!Not [!Equals [!Ref ExistingTableName, ""]], !Not [!Equals [!Ref ExistingKeyArn, ""]]]
        AssertDescription: Set both ExistingTableName and ExistingKeyArn, or neither.
  SubnetsAndSecurityGroupsAreSetTogether:
    RuleCondition: !Or [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
    Assertions:
      - Assert: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
        AssertDescription: Set both SubnetIds and SecurityGroupIds, or neither.
  DomainAndCertificateAreSetTogether:
    RuleCondition: !Or [!Not [!Equals [!Ref DomainName, ""]], !Not [!Equals [!Ref CertificateArn, ""]]]
    Assertions:
      - Assert: !And [!Not [!Equals [!Ref DomainName, ""]], !Not [!Equals [!Ref CertificateArn, ""]]]
        AssertDescription: Set both DomainName and CertificateArn, or neither.
  HostedZoneRequiresDomain:
    RuleCondition: !Not [!Equals [!Ref HostedZoneId, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref DomainName, ""]]
        AssertDescription: HostedZoneId requires DomainName.

Mappings:
  Sizes:
    small: { MostSites: "10000", Receiver: 128, Worker: 256, Other: 512 }
    large: { MostSites: "150000", Receiver: 1024, Worker: 1024, Other: 2048 }

Conditions:
  CapsWorkers: !Not [!Equals [!Ref MaxWorkers, "0"]]
  ExpectsWebhooks: !Equals [!Ref WebhookAlarm, "true"]
  CreatesTable: !Equals [!Ref ExistingTableName, ""]
  UsesTokenAuth: !Equals [!Ref AdminAuth, token]
  UsesIamAuth: !Equals [!Ref AdminAuth, iam]
  HasKmsKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasPermissionsBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasVpc: !Not [!Equals [!Ref SubnetIds, ""]]
  HasExtraCa: !Not [!Equals [!Ref ExtraCaLayerArn, ""]]
  HasDomain: !Not [!Equals [!Ref DomainName, ""]]
  HasHostedZone: !And [!Condition HasDomain, !Not [!Equals [!Ref HostedZoneId, ""]]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  HasCodeBuildProjects: !Not [!Equals [!Ref CodeBuildProjects, ""]]
  HasCodePipelines: !Not [!Equals [!Ref CodePipelines, ""]]
  HasAmplifyBranches: !Not [!Equals [!Ref AmplifyBranches, ""]]
  HasStateMachines: !Not [!Equals [!Ref StateMachines, ""]]
  HasLambdaFunctions: !Not [!Equals [!Ref LambdaFunctions, ""]]
  HasHttpApis: !Not [!Equals [!Ref HttpApis, ""]]
  HasFunctionUrls: !Not [!Equals [!Ref FunctionUrls, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    PermissionsBoundary: !If [HasPermissionsBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
    Environment:
      Variables:
        HEADSYNC_TABLE: !If [CreatesTable, !Ref Table, !Ref ExistingTableName]
        HEADSYNC_OBSERVE_QUEUE: !Ref ObserveQueue
        HEADSYNC_DRIVE_QUEUE: !Ref DriveQueue
        HEADSYNC_ROUTE_QUEUE: !Ref RouteQueue
        HEADSYNC_KEY_ARN: !If [CreatesTable, !Ref Key, !Ref ExistingKeyArn]
        HEADSYNC_SECRET_PREFIX: !Sub /headsync/${AWS::StackName}
        # A layer, because certificates would not fit in the 4 KB environment.
        HEADSYNC_EXTRA_CA_FILE: !If [HasExtraCa, /opt/ca.pem, ""]

Resources:
  # All state. The attributes are those of shared/aws/src/dynamo/item.rs.
  # It survives the stack's deletion and a later ExistingTableName, but not the rollback of its own creation.
  Table:
    Type: AWS::DynamoDB::Table
    Condition: CreatesTable
    DeletionPolicy: RetainExceptOnCreate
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
      SSESpecification: !If [HasKmsKey, { SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn }, !Ref AWS::NoValue]

  # A message carries no state, so a dead-lettered message loses nothing: the next sweep sends another.
  # VisibilityTimeout is just above the worker's Timeout, so a message is redelivered soon after a crash.
  ObserveQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: !If [HasKmsKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      VisibilityTimeout: 360
      RedrivePolicy: { deadLetterTargetArn: !GetAtt ObserveDeadLetters.Arn, maxReceiveCount: 10 }
  ObserveDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      SqsManagedSseEnabled: !If [HasKmsKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MessageRetentionPeriod: 1209600
  DriveQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKmsKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      VisibilityTimeout: 360
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DriveDeadLetters.Arn, maxReceiveCount: 10 }
  # Rules, debounced calls and notifications, so that a destination that hangs cannot use up the deploy workers.
  RouteQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKmsKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      VisibilityTimeout: 360
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DriveDeadLetters.Arn, maxReceiveCount: 10 }
  DriveDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: !If [HasKmsKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      MessageRetentionPeriod: 1209600

  AdminToken:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: The bearer token of headsync's admin API.
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # Retained with the table, whose encrypted values need this key. Any change to GenerateSecretString replaces its value.
  Key:
    Type: AWS::SecretsManager::Secret
    Condition: CreatesTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: The key of headsync's callback tokens and sealed values. Do not rotate it.
      GenerateSecretString: { PasswordLength: 48, ExcludePunctuation: true }
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # It calls only AWS, so it needs neither the VPC nor the extra CA.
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
        - !If [HasKmsKey, !Ref KmsPolicy, !Ref AWS::NoValue]
        - Statement:
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:Query]
              Resource: !If [CreatesTable, !GetAtt Table.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTableName}"]
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [config, "config-snapshot#*", bindings, sources, corrupt, healthz, "name#*", "delivery#*", "watch#*", "rollouts#*", "history#*", "call#*", "blob#*", "arrivals#*"]
            # Excludes `config`: write access to it would let the receiver send the workers' secrets to any URL.
            - Effect: Allow
              Action: [dynamodb:PutItem, dynamodb:UpdateItem]
              Resource: !If [CreatesTable, !GetAtt Table.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTableName}"]
              Condition:
                ForAllValues:StringLike:
                  dynamodb:LeadingKeys:
                    [corrupt, healthz, "delivery#*", "watch#*", "pull#*", "installation#*", "rollouts#*", "history#*", "call#*", "events#*", "blob#*", "arrivals#*"]
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource:
                - !If [CreatesTable, !Ref Key, !Ref ExistingKeyArn]
                - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:headsync/${AWS::StackName}/receiver/*
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: [!GetAtt ObserveQueue.Arn, !GetAtt DriveQueue.Arn, !GetAtt RouteQueue.Arn]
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
      # Timers are messages that the worker sends itself, and Lambda's loop detection would stop a chain
      # at its sixteenth message. The application bounds or delays every such chain.
      RecursiveLoop: Allow
      LoggingConfig: { LogGroup: !Ref WorkerLogs }
      VpcConfig: !If [HasVpc, { SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds] }, !Ref AWS::NoValue]
      Layers: [!If [HasExtraCa, !Ref ExtraCaLayerArn, !Ref AWS::NoValue]]
      Environment:
        Variables:
          HEADSYNC_INBOUND_URL: !If [HasDomain, !Sub "https://${DomainName}/", !GetAtt ReceiverFunctionUrl.FunctionUrl]
          # Serving an archive takes a source's token, which the receiver's role cannot read.
          HEADSYNC_ARCHIVE_URL: !If [UsesIamAuth, !GetAtt ArchiveFunctionUrl.FunctionUrl, !GetAtt AdminFunctionUrl.FunctionUrl]
      Policies:
        - !Ref EnginePolicy
        - !If [HasKmsKey, !Ref KmsPolicy, !Ref AWS::NoValue]
        - Statement:
            - Effect: Allow
              Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
              Resource: [!GetAtt ObserveQueue.Arn, !GetAtt DriveQueue.Arn, !GetAtt RouteQueue.Arn]
            - Effect: Allow
              Action: events:DescribeEventBus
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:*
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: !If [CreatesTable, !Ref Key, !Ref ExistingKeyArn]
            # Join takes only a literal delimiter, so EnginePolicy restricts these ARNs to this account and region.
            - Effect: Allow
              Action: events:PutEvents
              Resource: !Split
                - ","
                - !Sub
                  - arn:*:events:*:*:event-bus/${Names}
                  - Names: !Join [",arn:*:events:*:*:event-bus/", !Split [",", !Ref EventBuses]]
            - !If
              - HasCodeBuildProjects
              - Effect: Allow
                Action: [codebuild:StartBuild, codebuild:BatchGetBuilds, codebuild:StopBuild]
                Resource: !Split [",", !Ref CodeBuildProjects]
              - !Ref AWS::NoValue
            - !If
              - HasCodePipelines
              - Effect: Allow
                Action: [codepipeline:StartPipelineExecution, codepipeline:GetPipelineExecution, codepipeline:StopPipelineExecution]
                Resource: !Split [",", !Ref CodePipelines]
              - !Ref AWS::NoValue
            - !If
              - HasAmplifyBranches
              - Effect: Allow
                Action: [amplify:StartJob, amplify:GetJob, amplify:StopJob]
                Resource: !Split
                  - ","
                  - !Sub
                    - ${Arns}/jobs/*
                    - Arns: !Join ["/jobs/*,", !Split [",", !Ref AmplifyBranches]]
              - !Ref AWS::NoValue
            - !If
              - HasStateMachines
              - Effect: Allow
                Action: [states:StartExecution, states:StartSyncExecution]
                Resource: !Split [",", !Ref StateMachines]
              - !Ref AWS::NoValue
            - !If
              - HasStateMachines
              - Effect: Allow
                Action: [states:DescribeExecution, states:StopExecution]
                Resource: !Split
                  - ","
                  - !Sub
                    - ${Arns}:*
                    - Arns: !Join [":*,", !Split [",", !Join [":execution:", !Split [":stateMachine:", !Ref StateMachines]]]]
              - !Ref AWS::NoValue
            - !If
              - HasLambdaFunctions
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Split [",", !Ref LambdaFunctions]
              - !Ref AWS::NoValue
            - !If
              - HasHttpApis
              - Effect: Allow
                Action: execute-api:Invoke
                Resource: !Split [",", !Ref HttpApis]
              - !Ref AWS::NoValue
            - !If
              - HasFunctionUrls
              - Effect: Allow
                Action: lambda:InvokeFunctionUrl
                Resource: !Split [",", !Ref FunctionUrls]
                Condition: { StringEquals: { lambda:FunctionUrlAuthType: AWS_IAM } }
              - !Ref AWS::NoValue
            - !If
              - HasFunctionUrls
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Split [",", !Ref FunctionUrls]
                Condition: { Bool: { lambda:InvokedViaFunctionUrl: "true" } }
              - !Ref AWS::NoValue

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
  RouteMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref WorkerFunction
      EventSourceArn: !GetAtt RouteQueue.Arn
      BatchSize: 10
      ScalingConfig: !If [CapsWorkers, { MaximumConcurrency: !Ref MaxRouteWorkers }, !Ref AWS::NoValue]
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
      VpcConfig: !If [HasVpc, { SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds] }, !Ref AWS::NoValue]
      Layers: [!If [HasExtraCa, !Ref ExtraCaLayerArn, !Ref AWS::NoValue]]
      # The next scheduled invocation is the retry.
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Events:
        # A longer `interval` in the configuration skips sweeps, but overdue work is still enqueued every minute.
        Tick:
          Type: ScheduleV2
          Properties:
            ScheduleExpression: rate(1 minute)
            # SAM's default name is the logical id, which a second stack in the region could not use.
            OmitName: true
            PermissionsBoundary: !If [HasPermissionsBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      Policies:
        - !Ref EnginePolicy
        - !If [HasKmsKey, !Ref KmsPolicy, !Ref AWS::NoValue]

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
      VpcConfig: !If [HasVpc, { SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds] }, !Ref AWS::NoValue]
      Layers: [!If [HasExtraCa, !Ref ExtraCaLayerArn, !Ref AWS::NoValue]]
      FunctionUrlConfig: { AuthType: !If [UsesIamAuth, AWS_IAM, NONE] }
      Environment:
        Variables:
          HEADSYNC_ADMIN_TOKEN_ARN: !Ref AdminToken
          HEADSYNC_MOST_SITES: !FindInMap [Sizes, !Ref Size, MostSites]
          HEADSYNC_KMS_KEY_ARN: !Ref KmsKeyArn
          # `apply` refuses a target that the worker's role would not allow.
          HEADSYNC_STACK_ARN: !Ref AWS::StackId
          HEADSYNC_EVENT_BUSES: !Ref EventBuses
          HEADSYNC_CODE_BUILD_PROJECTS: !Ref CodeBuildProjects
          HEADSYNC_CODE_PIPELINES: !Ref CodePipelines
          HEADSYNC_AMPLIFY_BRANCHES: !Ref AmplifyBranches
          HEADSYNC_STATE_MACHINES: !Ref StateMachines
          HEADSYNC_LAMBDA_FUNCTIONS: !Ref LambdaFunctions
          HEADSYNC_HTTP_APIS: !Ref HttpApis
          HEADSYNC_FUNCTION_URLS: !Ref FunctionUrls
      Policies:
        - !Ref EnginePolicy
        - !If [HasKmsKey, !Ref KmsPolicy, !Ref AWS::NoValue]
        - Statement:
            - Effect: Allow
              Action: [dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:Scan]
              Resource: !If [CreatesTable, !GetAtt Table.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTableName}"]
            - Effect: Allow
              Action: [ssm:GetParameter, ssm:GetParameters, ssm:PutParameter, ssm:DeleteParameter]
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/headsync/${AWS::StackName}/*
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource:
                - !Ref AdminToken
                - !If [CreatesTable, !Ref Key, !Ref ExistingKeyArn]
                - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:headsync/${AWS::StackName}/receiver/*
            - Effect: Allow
              Action: events:DescribeEventBus
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:*
            # Only the sample of `headsync notification test`.
            - Effect: Allow
              Action: events:PutEvents
              Resource: !Split
                - ","
                - !Sub
                  - arn:*:events:*:*:event-bus/${Names}
                  - Names: !Join [",arn:*:events:*:*:event-bus/", !Split [",", !Ref EventBuses]]
              Condition:
                ForAllValues:StringEquals: { events:detail-type: [notification.test] }
                "Null": { events:detail-type: "false" }
            - !If
              - HasKmsKey
              - Effect: Allow
                Action: [kms:Encrypt, kms:GenerateDataKey]
                Resource: !Ref KmsKeyArn
                Condition: { StringEquals: { kms:ViaService: !Sub "ssm.${AWS::Region}.amazonaws.com" } }
              - !Ref AWS::NoValue

  # A public URL needs both permissions, and SAM generates them only for a literal `AuthType: NONE`.
  # They have SAM's logical ids, so that a stack with the generated ones keeps them.
  AdminFunctionUrlPublicPermissions:
    Type: AWS::Lambda::Permission
    Condition: UsesTokenAuth
    Properties:
      FunctionName: !Ref AdminFunction
      Action: lambda:InvokeFunctionUrl
      Principal: "*"
      FunctionUrlAuthType: NONE
  AdminFunctionURLInvokeAllowPublicAccess:
    Type: AWS::Lambda::Permission
    Condition: UsesTokenAuth
    Properties:
      FunctionName: !Ref AdminFunction
      Action: lambda:InvokeFunction
      Principal: "*"
      InvokedViaFunctionUrl: true

  # For the users and roles that call the admin URL.
  AdminAccessPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: UsesIamAuth
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunctionUrl
            Resource: !GetAtt AdminFunction.Arn
            Condition: { StringEquals: { lambda:FunctionUrlAuthType: AWS_IAM } }
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !GetAtt AdminFunction.Arn
            Condition: { Bool: { lambda:InvokedViaFunctionUrl: "true" } }

  # A builder cannot sign a request, so with IAM authentication the archives need a URL of their own.
  ArchiveFunction:
    Type: AWS::Serverless::Function
    Condition: UsesIamAuth
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: headsync-admin }
    Properties:
      CodeUri: functions/admin
      MemorySize: !FindInMap [Sizes, !Ref Size, Other]
      Timeout: 180
      LoggingConfig: { LogGroup: !Ref ArchiveLogs }
      VpcConfig: !If [HasVpc, { SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds] }, !Ref AWS::NoValue]
      Layers: [!If [HasExtraCa, !Ref ExtraCaLayerArn, !Ref AWS::NoValue]]
      FunctionUrlConfig: { AuthType: NONE }
      Environment:
        Variables:
          HEADSYNC_ARCHIVES_ONLY: "true"
      Policies:
        - !Ref EnginePolicy
        - !If [HasKmsKey, !Ref KmsPolicy, !Ref AWS::NoValue]
        - Statement:
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: !If [CreatesTable, !Ref Key, !Ref ExistingKeyArn]

  # The permissions for a sweep. The worker, the reconciler and the admin function each run sweeps.
  EnginePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query]
            Resource:
              - !If [CreatesTable, !GetAtt Table.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTableName}"]
              - !If [CreatesTable, !Sub "${Table.Arn}/index/*", !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTableName}/index/*"]
          # Only the admin function, by its own statement, writes the configuration, credentials and the audit log.
          - Effect: Allow
            Action: [dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
            Resource: !If [CreatesTable, !GetAtt Table.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTableName}"]
            Condition:
              ForAllValues:StringNotLike:
                dynamodb:LeadingKeys:
                  [config, "config-lock#*", "config-snapshot#*", "site-secrets#*", secret-values, "purge#*", tokens, sessions, audit]
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: [!GetAtt ObserveQueue.Arn, !GetAtt DriveQueue.Arn, !GetAtt RouteQueue.Arn]
          - Effect: Allow
            Action: ssm:GetParameter
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/headsync/${AWS::StackName}/worker/*
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:headsync/${AWS::StackName}/worker/*
          - Effect: Deny
            Action: events:PutEvents
            NotResource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/*
          # SAM attaches AWSLambdaVPCAccessExecutionRole even if VpcConfig resolves to no value. Lambda needs it to
          # manage network interfaces, and the function's code does not: only the code's requests have this key.
          - Effect: Deny
            Action: ec2:*
            Resource: "*"
            Condition: { "Null": { lambda:SourceFunctionArn: "false" } }

  # The key is usable only through these services, so each role's other statements decide what it can decrypt.
  KmsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKmsKey
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: kms:Decrypt
            Resource: !Ref KmsKeyArn
            Condition:
              StringEquals:
                kms:ViaService:
                  - !Sub "dynamodb.${AWS::Region}.amazonaws.com"
                  - !Sub "secretsmanager.${AWS::Region}.amazonaws.com"
                  - !Sub "ssm.${AWS::Region}.amazonaws.com"
          - Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey]
            Resource: !Ref KmsKeyArn
            Condition:
              StringEquals:
                kms:ViaService:
                  - !Sub "sqs.${AWS::Region}.amazonaws.com"
                  - !Sub "logs.${AWS::Region}.amazonaws.com"

  # A function URL cannot have a custom domain. Unlike CloudFront, an HTTP API passes on the sender's address and the
  # function URL's event format, and takes a certificate from the stack's region.
  ReceiverApi:
    Type: AWS::ApiGatewayV2::Api
    Condition: HasDomain
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP
      DisableExecuteApiEndpoint: true
  ReceiverIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: HasDomain
    Properties:
      ApiId: !Ref ReceiverApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt ReceiverFunction.Arn
      PayloadFormatVersion: "2.0"
  ReceiverRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: HasDomain
    Properties:
      ApiId: !Ref ReceiverApi
      RouteKey: $default
      Target: !Sub integrations/${ReceiverIntegration}
  ReceiverStage:
    Type: AWS::ApiGatewayV2::Stage
    Condition: HasDomain
    Properties: { ApiId: !Ref ReceiverApi, StageName: $default, AutoDeploy: true }
  ReceiverApiPermission:
    Type: AWS::Lambda::Permission
    Condition: HasDomain
    Properties:
      FunctionName: !Ref ReceiverFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${ReceiverApi}/*
  ReceiverDomain:
    Type: AWS::ApiGatewayV2::DomainName
    Condition: HasDomain
    Properties:
      DomainName: !Ref DomainName
      DomainNameConfigurations: [{ CertificateArn: !Ref CertificateArn, EndpointType: REGIONAL, SecurityPolicy: TLS_1_2 }]
  ReceiverApiMapping:
    Type: AWS::ApiGatewayV2::ApiMapping
    Condition: HasDomain
    Properties: { ApiId: !Ref ReceiverApi, DomainName: !Ref ReceiverDomain, Stage: !Ref ReceiverStage }
  ReceiverRecord:
    Type: AWS::Route53::RecordSet
    Condition: HasHostedZone
    Properties:
      HostedZoneId: !Ref HostedZoneId
      Name: !Ref DomainName
      Type: A
      AliasTarget:
        DNSName: !GetAtt ReceiverDomain.RegionalDomainName
        HostedZoneId: !GetAtt ReceiverDomain.RegionalHostedZoneId

  ReceiverLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
  WorkerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
  ReconcilerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
  AdminLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
  ArchiveLogs:
    Type: AWS::Logs::LogGroup
    Condition: UsesIamAuth
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # Each alarm has an entry in docs/monitoring.md, and a rule or an exemption in infra/monitoring/alerts.yml.
  Alarms:
    Type: AWS::SNS::Topic
    Properties:
      KmsMasterKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: { TopicArn: !Ref Alarms, Protocol: email, Endpoint: !Ref AlarmEmail }
  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Some work has used up its attempts, or a record is corrupt.
      Namespace: !Sub headsync/${AWS::StackName}
      MetricName: dead_letters
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
      OKActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
  StaleSiteAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A site has been behind its branch for a long time.
      Namespace: !Sub headsync/${AWS::StackName}
      MetricName: oldest_stale_seconds
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref StaleAfterSeconds
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
      OKActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
  StalledSitesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A source, a target, the workers or the queue keep a site from converging.
      Namespace: !Sub headsync/${AWS::StackName}
      MetricName: stalled_sites
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
      OKActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
  UnreachableSitesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The repo or the branch of a site cannot be read.
      Namespace: !Sub headsync/${AWS::StackName}
      MetricName: unreachable_sites
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
      OKActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
  # Every reconciler invocation reports this gauge, for any `interval` and with or without a source.
  SweepsStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The reconciler has reported nothing for two minutes.
      Namespace: !Sub headsync/${AWS::StackName}
      MetricName: stalled_sites
      Statistic: SampleCount
      Period: 60
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
      OKActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
  WebhooksFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: ExpectsWebhooks
    Properties:
      AlarmDescription: Sweeps find over a fifth of the pushes, so webhooks are being lost.
      Metrics:
        # Without FILL, an hour with no lost push has no data point, and CloudWatch would use an earlier one.
        - { Id: result, Expression: "IF(found_or_zero >= 3, found / pushes, 0)" }
        - { Id: found_or_zero, Expression: "FILL(found, 0)", ReturnData: false }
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
      AlarmActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
      OKActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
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
      AlarmActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
      OKActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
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
      AlarmActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
      OKActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
  ReceiverThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda has throttled a request to the receiver.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{ Name: FunctionName, Value: !Ref ReceiverFunction }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
      OKActions: [!Ref Alarms, !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]]
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Stalest site, seconds", "region": "${AWS::Region}",
            "stat": "Maximum", "period": 300, "metrics": [["headsync/${AWS::StackName}", "oldest_stale_seconds"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Pushes, and those found by sweeps", "region": "${AWS::Region}",
            "stat": "Sum", "period": 300, "metrics": [["headsync/${AWS::StackName}", "pushes"], ["headsync/${AWS::StackName}", "pushes_found"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Dead letters, and stalled or unreachable sites", "region": "${AWS::Region}",
            "stat": "Maximum", "period": 300, "metrics": [["headsync/${AWS::StackName}", "dead_letters"], ["headsync/${AWS::StackName}", "stalled_sites"], ["headsync/${AWS::StackName}", "unreachable_sites"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Work", "region": "${AWS::Region}",
            "stat": "Sum", "period": 300, "metrics": [["headsync/${AWS::StackName}", "attempts"], ["headsync/${AWS::StackName}", "sweeps"], ["headsync/${AWS::StackName}", "receiver_errors"], ["headsync/${AWS::StackName}", "signature_failures"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Failures", "region": "${AWS::Region}",
            "stat": "Sum", "period": 300, "metrics": [["headsync/${AWS::StackName}", "attempt_failures"], ["headsync/${AWS::StackName}", "deploy_failures"], ["headsync/${AWS::StackName}", "source_errors"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Deploy latency, seconds", "region": "${AWS::Region}",
            "period": 300, "metrics": [["headsync/${AWS::StackName}", "deploy_latency_seconds", {"stat": "p50"}], ["headsync/${AWS::StackName}", "deploy_latency_seconds", {"stat": "p95"}]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Lowest remaining quota, while below 0.2", "region": "${AWS::Region}",
            "stat": "Minimum", "period": 300, "metrics": [["headsync/${AWS::StackName}", "source_quota_remaining_ratio"]]}}
        ]}

Outputs:
  AlarmTopic:
    Description: The SNS topic of all alarms. Subscribe to it to receive them.
    Value: !Ref Alarms
  WebhookUrl:
    Description: The payload URL for GitHub.
    Value: !If [HasDomain, !Sub "https://${DomainName}/github", !Sub "${ReceiverFunctionUrl.FunctionUrl}github"]
  ReceiverUrl:
    Description: The webhook URL of a [[source]] is this URL, followed by sources/NAME.
    Value: !If [HasDomain, !Sub "https://${DomainName}/", !GetAtt ReceiverFunctionUrl.FunctionUrl]
  AdminUrl:
    Description: HEADSYNC_URL
    Value: !GetAtt AdminFunctionUrl.FunctionUrl
  AdminAuth:
    Description: With `iam`, requests to AdminUrl must be signed.
    Value: !Ref AdminAuth
  AdminAccessPolicy:
    Condition: UsesIamAuth
    Description: Attach this policy to the users and roles that call AdminUrl.
    Value: !Ref AdminAccessPolicy
  DomainTarget:
    Condition: HasDomain
    Description: The target of the DNS record for DomainName.
    Value: !GetAtt ReceiverDomain.RegionalDomainName
  AdminTokenSecret:
    Description: The Secrets Manager secret that holds HEADSYNC_ADMIN_TOKEN.
    Value: !Ref AdminToken
  KeySecret:
    Description: The ExistingKeyArn of a stack that replaces this one.
    Value: !If [CreatesTable, !Ref Key, !Ref ExistingKeyArn]
  TableName:
    Description: The ExistingTableName of a stack that replaces this one.
    Value: !If [CreatesTable, !Ref Table, !Ref ExistingTableName]
  ObserveQueueUrl:
    Value: !Ref ObserveQueue
  DriveQueueUrl:
    Value: !Ref DriveQueue
  RouteQueueUrl:
    Value: !Ref RouteQueue
