#!/bin/sh
# A node of the cluster NAME: containerd, kubelet and kube-proxy. It is the first process of namespaces of its own, so
# its containers end with it. The harness has plugged in eth0, and written the settings into the working directory.
set -eu
name=$1 address=$2 gateway=$3 programs=$4

ip link set lo up
ip link set eth0 up
ip address replace "$address/24" dev eth0
ip route replace default via "$gateway"
echo 1 >/proc/sys/net/ipv4/ip_forward

# Nodes share a file system, and these paths are fixed.
mount --make-rshared /
mount -t tmpfs tmpfs /run
for folder in /var/lib/kubelet /var/lib/cni /var/log; do
  mkdir -p "$folder" "$name-private$folder"
  mount --bind "$name-private$folder" "$folder"
done

# A kubelet sets these for the whole machine, so it gets copies, and can write none of their neighbours.
mount --bind -o ro /proc/sys/kernel /proc/sys/kernel
mount --bind -o ro /proc/sys/vm /proc/sys/vm
for setting in kernel/panic kernel/panic_on_oops vm/overcommit_memory; do
  copy=/run/$(basename $setting)
  cat /proc/sys/$setting >"$copy"
  mount --bind "$copy" /proc/sys/$setting
done

rm -f "$name-containerd.sock"
containerd --config "$name-containerd.toml" --log-level warn &
until [ -S "$name-containerd.sock" ]; do sleep 0.1; done
"$programs/kube-proxy" --kubeconfig "$name.kubeconfig" --hostname-override "$name" --conntrack-max-per-core=0 \
  --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 &
"$programs/kubelet" --kubeconfig "$name.kubeconfig" --hostname-override "$name" --node-ip "$address" \
  --config "$name-kubelet.json" &
wait
