// Package inordertest helps a service test its use of inorder, on a real PostgreSQL and with no broker.
//
// [NewDB] gives a test its own schema. [Broker] stands in for Kafka, and [Faults] makes any publisher or subscriber
// misbehave. [DB.Drain] waits for the system to go quiet, and a [History] then checks that the promises held.
// [DB.RequireAppended] checks what a single transaction appended.
//
// Package servicetest puts these together around a whole Service.
package inordertest
