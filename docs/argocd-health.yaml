# Teaches Argo CD when the federation's objects are healthy. See gitops.md.
#
#   kubectl patch configmap argocd-cm -n argocd --type merge --patch-file argocd-health.yaml
#
# That replaces the key resource.customizations. If you have it already, add these three entries to it instead.
data:
  resource.customizations: |
    "types.kubefed.io/*":
      health.lua: &kubefed |
        local status = obj.status or {}

        local function verdict(health, message)
          return { status = health, message = message or "" }
        end

        local function condition(name)
          for _, found in ipairs(status.conditions or {}) do
            if found.type == name then
              return found
            end
          end
          return {}
        end

        -- By a condition's reason, or by a member's code. With any other, the object may yet become ready by itself.
        local lasting = {
          Paused = "Suspended",
          WaitingForApproval = "Suspended",
          WaitingForWindow = "Suspended",
          WaitingForConsent = "Suspended",
          AlreadyExists = "Degraded",
          ApplyOverridesFailed = "Degraded",
          ComputePlacementFailed = "Degraded",
          ComputeResourceFailed = "Degraded",
          FieldConflict = "Degraded",
          InvalidPlacement = "Degraded",
          InvalidReplicas = "Degraded",
          InvalidSelector = "Degraded",
          InvalidTarget = "Degraded",
          ManagedLabelFalse = "Degraded",
          NoEligibleMember = "Degraded",
          TargetTaken = "Degraded",
          UnsupportedKind = "Degraded",
          UpdateFailed = "Degraded",
        }

        if obj.metadata.deletionTimestamp then
          return verdict("Progressing", "it is being deleted")
        end
        if obj.kind == "Scheduler" or obj.kind == "Provider" then
          return verdict("Healthy", "it has no status")
        end
        if status.observedGeneration ~= obj.metadata.generation then
          return verdict("Progressing", "the controller has yet to act on it")
        end

        for _, name in ipairs({ "Stalled", "MembersDown" }) do
          if condition(name).status == "True" then
            return verdict("Degraded", condition(name).message)
          end
        end

        local ready = condition("Ready")
        if obj.kind == "ReplicaSchedulingPreference" then
          ready = condition("Scheduled")
        end
        -- A policy may be in an earlier sync wave than all that it selects.
        if ready.status == "True" or ready.reason == "NothingMatched" then
          return verdict("Healthy", ready.message)
        end

        local health = lasting[ready.reason or ""] or lasting[condition("Propagation").reason or ""]
        for _, member in ipairs(status.clusters or {}) do
          if health ~= "Degraded" then
            health = lasting[member.status or ""] or health
          end
        end
        return verdict(health or "Progressing", ready.message)
    "policy.kubefed.io/*":
      health.lua: *kubefed
    "scheduling.kubefed.io/*":
      health.lua: *kubefed
