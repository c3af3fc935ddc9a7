rules:
  - name: large-scans   # It binds the researcher too.
    tool: query_revenue
    when: {field: $facts.gigabytes, op: gt, value: 100}
    decision: ask
    channels: []   # It waits in the inbox. Drop this line once the agent has a channel.
