<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="mcp-behave" tests="{{ self.tests() }}" failures="{{ self.count("failure") }}" errors="{{ self.count("error") }}">
{% for suite in suites -%}
<testsuite name="{{ suite.report.target.name }}" tests="{{ suite.cases.len() }}" failures="{{ suite.count("failure") }}" errors="{{ suite.count("error") }}" skipped="{{ suite.count("skipped") }}" time="{{ suite.report.duration_ms / 1000 }}">
{% for case in suite.cases -%}
<testcase classname="{{ suite.report.target.name }}" name="{{ case.name }}">
{%- if let Some(result) = case.result -%}
<{{ result }} type="{{ case.kind }}" message="{{ case.message }}">{{ case.details }}</{{ result }}>
{%- else -%}
<system-out>{{ case.details }}</system-out>
{%- endif -%}
</testcase>
{% endfor -%}
</testsuite>
{% endfor -%}
</testsuites>
