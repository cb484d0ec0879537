# An example. The receivers send nothing until you give them somewhere to send it.
route:
  receiver: ticket
  group_by: [alertname, namespace, model] # a check that fails in twenty segments is one message
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="critical"']
      receiver: page
    - matchers: ['severity="info"']
      receiver: notice
      repeat_interval: 3d

receivers:
  - name: page # pagerduty_configs: [{routing_key_file: /run/secrets/pagerduty}]
  - name: ticket # slack_configs: [{api_url_file: /run/secrets/slack, send_resolved: true}]
  - name: notice # a channel that nobody has to answer

inhibit_rules:
  # The pipe broke, not the model. Drift needs no labels, and may be the only sign left, so it stays.
  - source_matchers: ['alertname="ModelFeedQuiet"']
    target_matchers: ['alertname="ModelCheckFailing"', 'check!="prediction_drift"']
    equal: [job, namespace, model]
  - source_matchers: ['alertname=~"ModelFeedQuiet|ModelFeedIncomplete"']
    target_matchers: ['alertname="ModelCheckUndefined"']
    equal: [job, namespace, model]
  # Frozen readings say nothing about the present.
  - source_matchers: ['alertname="MonitorClockStopped"']
    target_matchers: ['alertname=~"Model.*|MonitorLagging"']
    equal: [job, namespace, model]
  - source_matchers: ['alertname="MonitorDown"']
    target_matchers: ['alertname=~"Model.*"']
    equal: [job, namespace]
  - source_matchers: ['alertname="MonitorAbsent"']
    target_matchers: ['alertname=~"Model.*"']
    equal: [job]
