//! The checks of an existing table and key.

use serde_json::{Value, json};

use crate::fixture::{TEMPLATE, Workstation};
use crate::mock_aws::KEY_ARN;

/// The account has a table with the properties that template.yaml declares.
async fn create_workstation() -> Workstation {
    let template: yaml_serde::Value = yaml_serde::from_str(TEMPLATE).unwrap();
    let mut table = serde_json::to_value(&template["Resources"]["Table"]["Properties"]).unwrap();
    table["TableStatus"] = "ACTIVE".into();
    table["GlobalSecondaryIndexes"][0]["IndexStatus"] = "ACTIVE".into();
    let attribute_name = &table["TimeToLiveSpecification"]["AttributeName"];
    let ttl = json!({ "TimeToLiveStatus": "ENABLED", "AttributeName": attribute_name });
    let backups = json!({ "PointInTimeRecoveryDescription": { "PointInTimeRecoveryStatus": "ENABLED" } });
    let workstation = Workstation::new().await;
    workstation.aws.lock_state().outputs.extend([
        ("DescribeTable", json!({ "Table": table })),
        ("DescribeTimeToLive", json!({ "TimeToLiveDescription": ttl })),
        ("DescribeContinuousBackups", json!({ "ContinuousBackupsDescription": backups })),
        ("DescribeSecret", json!({ "ARN": KEY_ARN, "DeletedDate": null, "RotationEnabled": false })),
    ]);
    workstation
}

fn format_adoption_command() -> String {
    format!("deploy --no-apply --set ExistingTableName=restored --set ExistingKeyArn={KEY_ARN}")
}

#[tokio::test]
async fn table_of_the_template_is_adopted() {
    let workstation = create_workstation().await;
    workstation.run_command(&format_adoption_command()).await;
    assert!(workstation.take_sam_parameters("deploy").contains("ExistingTableName=restored"));
}

#[tokio::test]
async fn each_defect_of_the_table_or_the_key_is_refused() {
    let workstation = create_workstation().await;
    let valid_outputs = workstation.aws.lock_state().outputs.clone();
    let index = "/Table/GlobalSecondaryIndexes/0";
    let recovery = "/ContinuousBackupsDescription/PointInTimeRecoveryDescription/PointInTimeRecoveryStatus";
    let defects: [(&str, &str, Value, &str); 12] = [
        ("DescribeTable", "/Table/TableStatus", "CREATING".into(), "Wait until the table is ACTIVE"),
        ("DescribeTable", "/Table/KeySchema/0/AttributeName", "id".into(), "must be pk (S), sk (S)"),
        ("DescribeTable", "/Table/AttributeDefinitions/3/AttributeType", "S".into(), "due_at (S)"),
        ("DescribeTable", "/Table/GlobalSecondaryIndexes", Value::Null, "the index by-due is missing"),
        ("DescribeTable", &format!("{index}/Projection/ProjectionType"), "INCLUDE".into(), "projection INCLUDE"),
        ("DescribeTable", &format!("{index}/IndexStatus"), "CREATING".into(), "by-due is CREATING"),
        (
            "DescribeTimeToLive",
            "/TimeToLiveDescription",
            json!({ "TimeToLiveStatus": "DISABLED" }),
            "update-time-to-live --region eu-west-1 --table-name restored",
        ),
        ("DescribeTimeToLive", "/TimeToLiveDescription/AttributeName", "ttl".into(), "must be expires_at"),
        ("DescribeContinuousBackups", recovery, "DISABLED".into(), "PointInTimeRecoveryEnabled=true"),
        ("DescribeSecret", "/DeletedDate", 1.into(), "restore-secret"),
        ("DescribeSecret", "/RotationEnabled", true.into(), "cancel-rotate-secret"),
        ("DescribeSecret", "/ARN", "longer".into(), "its complete ARN is longer"),
    ];
    for (operation, pointer, value, expected) in defects {
        let mut outputs = valid_outputs.clone();
        *outputs.get_mut(operation).unwrap().pointer_mut(pointer).unwrap() = value;
        workstation.aws.lock_state().outputs = outputs;
        let output = workstation.assert_refused(&format_adoption_command(), &[expected]).await;
        assert!(output.contains("1 check failed"), "{output}");
    }

    workstation.aws.lock_state().outputs.clear();
    let expected = ["the table restored: ResourceNotFound", &format!("the key {KEY_ARN}: ResourceNotFound")];
    workstation.assert_refused(&format_adoption_command(), &expected).await;
}

#[tokio::test]
async fn table_without_key_is_refused_and_adopted_table_is_never_replaced_by_an_empty_one() {
    let workstation = create_workstation().await;
    workstation.assert_refused("deploy --set ExistingTableName=restored", &["only one of them"]).await;

    workstation.aws.lock_state().stack_status = Some("CREATE_COMPLETE");
    workstation.aws.lock_state().stack_parameters =
        vec![("ExistingTableName", "restored"), ("ExistingKeyArn", KEY_ARN)];
    workstation.assert_refused("deploy --set ExistingTableName= --set ExistingKeyArn=", &["an empty one"]).await;
    workstation.run_command("deploy --no-apply").await;
    assert!(!workstation.take_sam_parameters("deploy").contains("Existing"));
}
