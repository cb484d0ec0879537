#!/bin/sh
# What can be checked with no container engine or cluster. docs/deploying.md says where the four programs come from.
set -eu
cd "$(dirname "$0")"
hadolint Dockerfile
docker-compose --file compose.yaml config --quiet
built=$(mktemp --suffix .yaml)
trap 'rm "$built"' EXIT
for form in kubernetes replicas; do
    kubectl kustomize "$form" >"$built"
    kubernetes-validate --strict "$built"
done
