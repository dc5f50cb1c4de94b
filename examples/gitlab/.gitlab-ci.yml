# Plans each merge request and comments on it. On the default branch, saves a plan that a person applies.
#
# Masked CI/CD variables:
#   TFE_TOKEN             an Outrider token with the right to plan
#   OUTRIDER_APPLY_TOKEN  one with the right to apply; mark it protected, so that no merge request gets it
#   GITLAB_COMMENT_TOKEN  a project access token with the role Reporter and the scope api

stages: [validate, plan, apply]

variables:
  TFE_ADDRESS: https://outrider.example.com
  TF_WORKSPACE: network

default:
  # Any image with outrider and curl. It needs no Terraform and no cloud credentials.
  image:
    name: registry.example.com/outrider-ci
    entrypoint: [""]

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

validate:
  stage: validate
  script:
    - outrider submit --validate

review:
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - outrider submit --summary plan.md --message "$CI_COMMIT_TITLE"
  after_script:
    - test -s plan.md || exit 0
    - >-
      curl --fail --silent --show-error --output /dev/null
      --header "PRIVATE-TOKEN: $GITLAB_COMMENT_TOKEN" --data-urlencode body@plan.md
      "$CI_API_V4_URL/projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"

plan:
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE != "merge_request_event"
  script:
    - outrider submit --save-plan --run-id-file run-id --summary plan.md --message "$CI_COMMIT_TITLE"
  artifacts:
    paths: [run-id, plan.md]

apply:
  stage: apply
  needs: [plan]
  rules:
    - if: $CI_PIPELINE_SOURCE != "merge_request_event"
      when: manual
  environment: production
  script:
    - TFE_TOKEN=$OUTRIDER_APPLY_TOKEN outrider submit --apply-run "$(cat run-id)" --message "$CI_JOB_URL"
