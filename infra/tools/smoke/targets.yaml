AWSTemplateFormatVersion: "2010-09-09"
Description: The targets of headsync's smoke test. Each succeeds without doing any work.

Parameters:
  Repo:
    Type: String

Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: { Service: [codebuild.amazonaws.com, lambda.amazonaws.com, states.amazonaws.com] }
  Project:
    Type: AWS::CodeBuild::Project
    Properties:
      Name: !Ref AWS::StackName
      ServiceRole: !GetAtt Role.Arn
      Artifacts: { Type: NO_ARTIFACTS }
      Environment: { Type: LINUX_CONTAINER, ComputeType: BUILD_GENERAL1_SMALL, Image: "aws/codebuild/standard:7.0" }
      LogsConfig: { CloudWatchLogs: { Status: DISABLED } }
      Source:
        Type: GITHUB
        Location: !Sub https://github.com/${Repo}.git
        BuildSpec: '{ "version": 0.2, "phases": { "build": { "commands": ["true"] } } }'
  StateMachine:
    Type: AWS::StepFunctions::StateMachine
    Properties:
      RoleArn: !GetAtt Role.Arn
      Definition:
        StartAt: Wait
        States: { Wait: { Type: Wait, Seconds: 2, End: true } }
  Function:
    Type: AWS::Lambda::Function
    Properties:
      Role: !GetAtt Role.Arn
      Runtime: python3.14
      Handler: index.handle_event
      Code: { ZipFile: "def handle_event(event, context): return {}" }
  # A separate function, so that the permission for `Function` cannot authorize a request to the URL.
  UrlFunction:
    Type: AWS::Lambda::Function
    Properties:
      Role: !GetAtt Role.Arn
      Runtime: python3.14
      Handler: index.handle_event
      Code: { ZipFile: "def handle_event(event, context): return {'statusCode': 200}" }
  Url:
    Type: AWS::Lambda::Url
    Properties: { TargetFunctionArn: !GetAtt UrlFunction.Arn, AuthType: AWS_IAM }

Outputs:
  ProjectArn:
    Value: !GetAtt Project.Arn
  StateMachineArn:
    Value: !Ref StateMachine
  FunctionArn:
    Value: !GetAtt Function.Arn
  UrlFunctionArn:
    Value: !GetAtt UrlFunction.Arn
  FunctionUrl:
    Value: !GetAtt Url.FunctionUrl
