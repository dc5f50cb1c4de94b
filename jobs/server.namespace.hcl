name        = "outrider"
description = "Outrider's server and proxy, and their secrets"
