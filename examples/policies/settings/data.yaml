# The policies read this file as `data.settings`.

# Sources without their registry's host, which is one of `registries`.
providers:
  - builtin/terraform
  - hashicorp/aws
  - hashicorp/azurerm
  - hashicorp/google
  - hashicorp/random
registries:
  - registry.opentofu.org
  - registry.terraform.io
  - terraform.io

public_ports: [80, 443]

stateful_types:
  - aws_db_instance
  - aws_dynamodb_table
  - aws_ebs_volume
  - aws_kms_key
  - aws_rds_cluster
  - aws_s3_bucket
  - azurerm_storage_account
  - google_sql_database_instance
  - google_storage_bucket

tags: [owner, cost-center]
