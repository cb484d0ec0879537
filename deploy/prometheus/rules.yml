# Alerts for model-quality-monitor. They need Prometheus 2.42 or later, and a scrape job called `monitor`.
# Replicas serve the same readings, so an alert about a model has no `instance`, and is raised once.
groups:
  - name: model-quality
    rules:
      # A replica that is catching up shows the past. Its readings are left out while another is ahead.
      - record: instance:monitor_behind_replica:seconds
        expr: >-
          max by (job, namespace, model) (monitor_clock_timestamp_seconds)
          - on (job, namespace, model) group_right () monitor_clock_timestamp_seconds > 300

      - record: check:model_check_failing:max
        expr: >-
          max by (job, namespace, model, check, severity, view, window, dimension, segment) (
            model_check_failing unless on (job, instance, model) instance:monitor_behind_replica:seconds
          )

      - record: check:model_check_undefined:min
        expr: >-
          min by (job, namespace, model, check, severity) (
            model_check_undefined unless on (job, instance, model) instance:monitor_behind_replica:seconds
          )

      - record: model:model_window_incomplete:max
        expr: >-
          max by (job, namespace, model) (
            model_window_incomplete unless on (job, instance, model) instance:monitor_behind_replica:seconds
          )

      - alert: ModelCheckFailing
        expr: check:model_check_failing:max{check!~"feed_quiet|feature_drift", severity="critical"} == 1
        for: 5m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations: &failing
          summary: >-
            {{ $labels.model }} fails the check {{ $labels.check }}
            {{- if ne $labels.dimension "all" }} for {{ $labels.dimension }} = {{ $labels.segment }}{{ end }}
          description: >-
            In the view {{ $labels.view }}, window {{ $labels.window }}.
            {{- if eq $labels.view "nowcast" }}
            {{- with printf "model_nowcast_from_scores{job=%q,namespace=%q,model=%q,window=%q,dimension=%q,segment=%q} == 1"
            $labels.job $labels.namespace $labels.model $labels.window $labels.dimension $labels.segment | query }}
            The estimate is mostly from scores.{{ end }}{{ end }}
            The daemon's page gives the value, the bound, the date and the causes.
          runbook_url: docs/runbook.md#modelcheckfailing
          page_url: &page >-
            http://{{ with printf "up{job=%q,namespace=%q} == 1" $labels.job $labels.namespace | query | sortByLabel "instance" }}{{ first . | label "instance" }}{{ end }}
            {{- "/" }}?model={{ $labels.model | urlquery }}
            {{- with $labels.check }}&check={{ urlquery . }}{{ end }}
            {{- with $labels.segment }}&segment={{ urlquery . }}{{ end }}

      - alert: ModelCheckFailing
        expr: check:model_check_failing:max{check!~"feed_quiet|feature_drift", severity="warning"} == 1
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations: *failing

      # Inputs often drift and do no harm, so this wakes nobody.
      - alert: ModelFeatureDrift
        expr: max by (job, namespace, model) (check:model_check_failing:max{check="feature_drift"}) == 1
        for: 15m
        keep_firing_for: 10m
        labels: {severity: info}
        annotations:
          summary: Input features of {{ $labels.model }} have drifted
          description: That alone is no fall in quality. The daemon's page names the features.
          runbook_url: docs/runbook.md#modelfeaturedrift
          page_url: *page

      # Critical, and with the shortest hold, because it inhibits the model's critical checks.
      - alert: ModelFeedQuiet
        expr: max by (job, namespace, model) (check:model_check_failing:max{check="feed_quiet"}) == 1
        for: 2m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: A feed of {{ $labels.model }} has gone quiet
          description: Predictions or labels have stopped for longer than their rhythm allows.
          runbook_url: docs/runbook.md#modelfeedquiet
          page_url: *page

      # It takes the place of the checks that rest on the lost events, so it pages if one of those would.
      - alert: ModelFeedIncomplete
        expr: >-
          model:model_window_incomplete:max == 1
          and on (job, namespace, model) check:model_check_undefined:min{severity="critical"} == 1
        for: 2m
        labels: {severity: critical}
        annotations: &incomplete
          summary: Windows of {{ $labels.model }} have lost events
          description: >-
            Over 1% of their predictions or labels may be missing, so the checks that rest on them are not judged.
            The daemon's page gives the windows and the cause.
          runbook_url: docs/runbook.md#modelfeedincomplete
          page_url: *page

      - alert: ModelFeedIncomplete
        expr: >-
          model:model_window_incomplete:max == 1
          unless on (job, namespace, model) check:model_check_undefined:min{severity="critical"} == 1
        for: 2m
        labels: {severity: warning}
        annotations: *incomplete

      - alert: ModelCheckUndefined
        expr: >-
          check:model_check_undefined:min{check!="feature_drift"} == 1
          and min_over_time(check:model_check_undefined:min[7d]) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The check {{ $labels.check }} of {{ $labels.model }} can no longer be judged
          description: It would stay silent if the model broke now. The daemon's page says what it lacks.
          runbook_url: docs/runbook.md#modelcheckundefined
          page_url: *page

      - alert: MonitorRejections
        expr: >-
          max by (job, namespace, model) (
            (increase(monitor_events_total{outcome="rejected"}[1h]) >= 5)
            / ignoring (outcome) sum without (outcome) (increase(monitor_events_total[1h]))
            unless on (job, instance, model) max_over_time(instance:monitor_behind_replica:seconds[1h])
          ) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} rejects {{ $value | humanizePercentage }} of its events"
          description: Over the last hour. Rejected events are in no reading.
          runbook_url: docs/runbook.md#monitorrejections
          page_url: *page

      - alert: MonitorDelayedEvents
        expr: >-
          max by (job, namespace, model) (
            (increase(monitor_events_total{outcome="delayed"}[1h]) >= 5)
            / ignoring (outcome) sum without (outcome) (increase(monitor_events_total[1h]))
            unless on (job, instance, model) max_over_time(instance:monitor_behind_replica:seconds[1h])
          ) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the events of {{ $labels.model }} are delayed"
          description: Over the last hour. They came more than `grace` after their stamps.
          runbook_url: docs/runbook.md#monitordelayedevents
          page_url: *page

      # Gaps follow long outages, over which `increase` would see nothing.
      - alert: MonitorGapSkipped
        expr: >-
          max by (job, namespace, model) (monitor_gaps_total) > 0
          unless max by (job, namespace, model) (monitor_gaps_total)
          <= max by (job, namespace, model) (last_over_time(monitor_gaps_total[30d] offset 1h))
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has skipped records that it could not read"
          description: They are in no reading. The log gives the topic and the offsets.
          runbook_url: docs/runbook.md#monitorgapskipped

      - alert: MonitorWarnings
        expr: >-
          max by (job, namespace, model) (
            monitor_warnings unless on (job, instance, model) instance:monitor_behind_replica:seconds
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The set-up of {{ $labels.model }} looks wrong
          description: The daemon's page and its log give each warning, with the likely cause.
          runbook_url: docs/runbook.md#monitorwarnings
          page_url: *page

  - name: model-quality-daemon
    rules:
      - alert: MonitorReloadFailed
        expr: min by (job, namespace) (monitor_config_last_reload_successful) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The monitor has refused its new configuration
          description: It runs on with the earlier one. Its page and its log give the cause.
          runbook_url: docs/runbook.md#monitorreloadfailed

      - alert: MonitorDown
        expr: max by (job, namespace) (up{job="monitor"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No daemon answers
          description: Prometheus can scrape no replica, so no model is watched.
          runbook_url: docs/runbook.md#monitordown

      - alert: MonitorAbsent
        expr: absent(up{job="monitor"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus knows of no daemon
          description: The job `monitor` has no target, so no model is watched.
          runbook_url: docs/runbook.md#monitorabsent

      - alert: MonitorReplicaDown
        expr: up{job="monitor"} == 0 and on (job, namespace) up{job="monitor"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The replica {{ $labels.instance }} does not answer
          description: Another replica still serves the readings.
          runbook_url: docs/runbook.md#monitorreplicadown

      # It goes by readiness too: a clock that never started has no series, and one of events may rightly rest.
      - alert: MonitorClockStopped
        expr: >-
          max by (job, namespace, model) (monitor_ready) == 0
          unless on (job, namespace, model) changes(monitor_clock_timestamp_seconds[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The clock of {{ $labels.model }} has stopped
          description: Its readings and checks are frozen in every replica. /readyz says why.
          runbook_url: docs/runbook.md#monitorclockstopped

      # A producer that goes from one transaction to the next pauses its model often, but lets the clock move.
      - alert: MonitorModelPaused
        expr: >-
          max by (job, namespace, model, cause) (
            monitor_paused == 1
            unless on (job, instance, model) changes(monitor_clock_timestamp_seconds[5m]) > 0
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is paused: {{ $labels.cause }}"
          description: The other models go on. /readyz?model={{ $labels.model | urlquery }} has the details.
          runbook_url: docs/runbook.md#monitormodelpaused
          page_url: *page

      - alert: MonitorLagging
        expr: >-
          min by (job, namespace, model) (monitor_clock_delay_seconds) > 600
          and on (job, namespace, model) monitor_lag_records > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The readings of {{ $labels.model }} are {{ $value | humanizeDuration }} behind
          description: No replica has caught up with the model's topics.
          runbook_url: docs/runbook.md#monitorlagging
