AWSTemplateFormatVersion: "2010-09-09"
Description: The firewall and the rights that kpray's cluster.yaml names, in place of Ray's wide defaults.

Parameters:
  SshFrom:
    Type: String
    Description: The addresses that may reach the cluster by ssh, as in 203.0.113.7/32. At most a /16
    AllowedPattern: '\d+\.\d+\.\d+\.\d+/(1[6-9]|2\d|3[0-2])'
  Bucket:
    Type: String
    Default: ""
    Description: The name of a bucket for --out, if any

Conditions:
  HasBucket: {Fn::Not: [{Fn::Equals: [{Ref: Bucket}, ""]}]}

Resources:
  Firewall:  # in the default VPC
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: ssh from outside, and everything between the nodes
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {Fn::GetAtt: [Firewall, GroupId]}
      SourceSecurityGroupId: {Fn::GetAtt: [Firewall, GroupId]}
      IpProtocol: "-1"
  NodeTemplate:  # lets cluster.yaml name the security group without its ID
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: kpray-run-deploy/prepare_aws.py-first
      LaunchTemplateData:
        SecurityGroupIds: [{Fn::GetAtt: [Firewall, GroupId]}]

  HeadProfile:  # workers get no rights at all
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: kpray-head
      Roles: [{Ref: HeadRole}]
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: scale-this-cluster
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ec2:DescribeInstances, ec2:DescribeInstanceTypes]
                Resource: "*"
              - Effect: Allow
                Action: ssm:GetParameters
                Resource: arn:aws:ssm:*::parameter/aws/service/deeplearning/*
              - Effect: Allow
                Action: ec2:RunInstances
                NotResource: arn:aws:ec2:*:*:instance/*
              - Effect: Allow
                Action: ec2:RunInstances
                Resource: arn:aws:ec2:*:*:instance/*
                Condition: {StringEquals: {aws:RequestTag/ray-cluster-name: kpray}}
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: arn:aws:ec2:*:*:instance/*
                Condition: {StringEquals: {ec2:CreateAction: RunInstances}}
              - Effect: Allow
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource: arn:aws:ec2:*:*:instance/*
                Condition: {StringEquals: {aws:ResourceTag/ray-cluster-name: kpray}}
        - Fn::If:
            - HasBucket
            - PolicyName: keep-results
              PolicyDocument:
                Version: "2012-10-17"
                Statement:
                  - Effect: Allow
                    Action: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                    Resource: [{Fn::Sub: "arn:aws:s3:::${Bucket}"}, {Fn::Sub: "arn:aws:s3:::${Bucket}/*"}]
            - {Ref: AWS::NoValue}
