// One NATS server with no public address. Its records and the ledger are on a disk that outlives the VM.

param name string
param location string
param subnetId string
param address string
param sshPublicKey string
param sha256 string
param natsConf string
param serverPem string
@secure()
param serverKey string
param size string = 'Standard_D2as_v5'

var cloudConfig = {
  write_files: [
    { path: '/etc/nats/nats.conf', content: natsConf }
    { path: '/etc/nats/server.pem', content: serverPem }
    { path: '/etc/nats/server.key', content: serverKey, permissions: '0600' }
    { path: '/etc/systemd/system/reprise-nats.service', content: loadTextContent('../systemd/reprise-nats.service') }
    { path: '/usr/local/sbin/install-nats', content: loadTextContent('install-nats.sh'), permissions: '0700' }
  ]
  runcmd: [['/usr/local/sbin/install-nats', sha256]]
}

resource guard 'Microsoft.Network/networkSecurityGroups@2023-09-01' = {
  name: name
  location: location
  properties: {
    securityRules: [for (rule, i) in [
      { name: 'nats', access: 'Allow', from: 'VirtualNetwork', port: '4222' }
      { name: 'ssh', access: 'Allow', from: 'VirtualNetwork', port: '22' }
      { name: 'others', access: 'Deny', from: '*', port: '*' }
    ]: {
      name: rule.name
      properties: {
        priority: 100 + i
        direction: 'Inbound'
        access: rule.access
        protocol: '*'
        sourceAddressPrefix: rule.from
        sourcePortRange: '*'
        destinationAddressPrefix: '*'
        destinationPortRange: rule.port
      }
    }]
  }
}

resource nic 'Microsoft.Network/networkInterfaces@2023-09-01' = {
  name: name
  location: location
  properties: {
    networkSecurityGroup: { id: guard.id }
    ipConfigurations: [
      {
        name: 'private'
        properties: { subnet: { id: subnetId }, privateIPAllocationMethod: 'Static', privateIPAddress: address }
      }
    ]
  }
}

resource disk 'Microsoft.Compute/disks@2023-04-02' = {
  name: '${name}-data'
  location: location
  sku: { name: 'Premium_LRS' }
  properties: { creationData: { createOption: 'Empty' }, diskSizeGB: 128 }
}

resource keep 'Microsoft.Authorization/locks@2020-05-01' = {
  name: 'ledger'
  scope: disk
  properties: { level: 'CanNotDelete', notes: 'This disk holds the ledger.' }
}

resource vm 'Microsoft.Compute/virtualMachines@2023-09-01' = {
  name: name
  location: location
  properties: {
    hardwareProfile: { vmSize: size }
    networkProfile: { networkInterfaces: [{ id: nic.id }] }
    storageProfile: {
      imageReference: { publisher: 'Canonical', offer: 'ubuntu-24_04-lts', sku: 'server', version: 'latest' }
      osDisk: { createOption: 'FromImage', deleteOption: 'Delete', managedDisk: { storageAccountType: 'StandardSSD_LRS' } }
      // A host cache would acknowledge writes that are not yet durable.
      dataDisks: [{ lun: 0, createOption: 'Attach', deleteOption: 'Detach', caching: 'None', managedDisk: { id: disk.id } }]
    }
    osProfile: {
      computerName: name
      adminUsername: '${name}-admin'
      customData: base64('#cloud-config\n${string(cloudConfig)}')
      linuxConfiguration: {
        disablePasswordAuthentication: true
        ssh: { publicKeys: [{ path: '/home/${name}-admin/.ssh/authorized_keys', keyData: sshPublicKey }] }
      }
    }
  }
}

output url string = 'tls://${address}:4222'
