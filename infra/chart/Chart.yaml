apiVersion: v2
name: mimawari
description: Comment moderation for high-volume news sites. Kafka and PostgreSQL are not included.
version: 0.1.0
appVersion: 0.1.0
# For sidecar containers, and the sleep before a stop.
kubeVersion: ">=1.30.0-0"
