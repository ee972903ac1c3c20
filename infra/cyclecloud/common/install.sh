#!/bin/bash
# Every node: the program, the site file and the authority's certificate.
set -euo pipefail
cd "$CYCLECLOUD_SPEC_PATH/files"

install reprise /usr/local/bin/
(cd etc && find . -type f -exec install -D -m 644 {} /etc/reprise/{} ';')
printf '%s\n' REPRISE_SITE=/etc/reprise/site.yaml REPRISE_CA=/etc/reprise/ca.pem >/etc/reprise/reprise.env
# Jobs inherit these from the shell that submits them.
sed 's/^/export /' /etc/reprise/reprise.env >/etc/profile.d/reprise.sh
