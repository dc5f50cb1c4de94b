# All that the server, or `outrider dispatch`, may do in Nomad. Bind no policy to an agent job.
namespace "outrider-agents" {
  capabilities = [
    "dispatch-job",   # start an agent
    "list-jobs",      # find the agents that run
    "read-job",       # follow them, and check their identity
    "read-logs",      # tell the user why one failed
    "deregister-job", # stop one that nobody needs
  ]
}
