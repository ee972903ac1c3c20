#!/bin/bash
# A compute node: the agent, and the scripts that keep Jetpack from hastening an event.
set -euo pipefail
cd "$CYCLECLOUD_SPEC_PATH/files"

printf '%s\n' "REPRISE_NODE=$(jetpack config cyclecloud.node.name)" REPRISE_METADATA_URL=http://169.254.169.254 >/etc/reprise/agent.env

for event in Preempt Terminate Reboot Redeploy; do
	script=/opt/cycle/jetpack/scripts/on$event.sh
	if [[ -e $script ]] && ! cmp --silent await-jobs "$script"; then
		mv "$script" "$script.next"
	fi
	install -D await-jobs "$script"
done

install -m 644 reprise-agent.service /etc/systemd/system/
systemctl daemon-reload
systemctl enable --now reprise-agent
