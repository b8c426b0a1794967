// Package inordertest helps services test their use of inorder, on a real PostgreSQL and with no broker.
package inordertest
