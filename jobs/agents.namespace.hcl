name        = "outrider-agents"
description = "Outrider's agents, and nothing else: a capability covers a whole namespace"
