#!/bin/bash
# Runs once on the NATS VM. A disk that already holds a file system is kept as it is.
set -euo pipefail

release=nats-server-v2.15.3-linux-amd64
cd "$(mktemp -d)"
curl --fail --silent --show-error --location --retry 10 --retry-all-errors --remote-name \
	"https://github.com/nats-io/nats-server/releases/download/v2.15.3/$release.tar.gz"
sha256sum --check <<<"$1  $release.tar.gz"
tar -xzf "$release.tar.gz"
install "$release/nats-server" /usr/local/bin/

disk=/dev/disk/azure/scsi1/lun0
udevadm wait --timeout=300 "$disk"
found=$(wipefs --noheadings "$disk")
[[ $found ]] || mkfs.ext4 -q "$disk"
echo "$disk /var/lib/nats ext4 defaults,nofail 0 2" >>/etc/fstab
mkdir -p /var/lib/nats
systemctl daemon-reload
mount /var/lib/nats

useradd --system --shell /usr/sbin/nologin nats
chown -R nats: /var/lib/nats /etc/nats/server.key
systemctl enable --now reprise-nats
