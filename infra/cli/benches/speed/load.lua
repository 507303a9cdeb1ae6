-- For wrk. `pushes` is a list of bodies, each with its signature. No two requests share a GUID.
local request_count = 0
local run_id = ""

function init(arguments)
  run_id = arguments[1]
end

function request()
  request_count = request_count + 1
  local body, signature = unpack(pushes[request_count % #pushes + 1])
  local headers = { ["Content-Type"] = "application/json", ["X-GitHub-Event"] = "push" }
  headers["X-GitHub-Delivery"] = ("%08x%s"):format(request_count, run_id)
  headers["X-Hub-Signature-256"] = signature
  return wrk.format("POST", nil, headers, body)
end

function done(summary)
  local failure_count = 0
  for _, count in pairs(summary.errors) do
    failure_count = failure_count + count
  end
  print(("[%d, %d]"):format((summary.requests - summary.errors.status) * 1e6 / summary.duration, failure_count))
end
