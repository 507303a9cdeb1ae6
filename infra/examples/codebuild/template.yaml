AWSTemplateFormatVersion: "2010-09-09"
Description: A CodeBuild project that builds a site and publishes it to S3, for headsync's `codebuild` target.

Parameters:
  Repo:
    Type: String
    Description: owner/name on GitHub.
  Connection:
    Type: String
    Description: The ARN of a CodeConnections connection that can read the repo.
  Bucket:
    Type: String
    Description: Where the built site goes.
  BuildCommand:
    Type: String
    Default: npm ci && npm run build
    Description: It leaves the site in dist/.

Resources:
  Project:
    Type: AWS::CodeBuild::Project
    Properties:
      Name: !Ref AWS::StackName
      ServiceRole: !GetAtt BuildRole.Arn
      TimeoutInMinutes: 20
      Artifacts: { Type: NO_ARTIFACTS }
      LogsConfig:
        CloudWatchLogs: { Status: ENABLED, GroupName: !Ref Logs }
      Environment:
        Type: LINUX_CONTAINER
        ComputeType: BUILD_GENERAL1_SMALL
        Image: aws/codebuild/standard:7.0
        EnvironmentVariables:
          - { Name: BUILD_COMMAND, Value: !Ref BuildCommand }
          - { Name: BUCKET, Value: !Ref Bucket }
      Source:
        Type: GITHUB
        Location: !Sub https://github.com/${Repo}.git
        Auth: { Type: CODECONNECTIONS, Resource: !Ref Connection }
        BuildSpec: |
          version: 0.2
          phases:
            build:
              commands:
                - sh -c "$BUILD_COMMAND"
                - aws s3 sync dist "s3://$BUCKET" --delete

  Logs:
    Type: AWS::Logs::LogGroup
    Properties: { RetentionInDays: 30 }

  BuildRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: codebuild.amazonaws.com }, Action: "sts:AssumeRole" }]
      Policies:
        - PolicyName: build
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: [codeconnections:GetConnection, codeconnections:GetConnectionToken]
                Resource: !Ref Connection
              - Effect: Allow
                Action: [s3:ListBucket, s3:PutObject, s3:DeleteObject]
                Resource: [!Sub "arn:${AWS::Partition}:s3:::${Bucket}", !Sub "arn:${AWS::Partition}:s3:::${Bucket}/*"]

Outputs:
  ProjectArn:
    Description: Add it to the CodeBuildProjects parameter of headsync's stack.
    Value: !GetAtt Project.Arn
